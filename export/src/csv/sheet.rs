//! One CSV file, in rocprofv3's manner of quoting and of writing numbers.

use crate::{Output, create, with_suffix};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use wavemeter_analysis::model::Resources;
use wavemeter_analysis::text;

const LDS_GRANULE: u64 = 512;

pub struct Sheet {
    file: BufWriter<Output>,
    row: Row,
}

impl Sheet {
    /// `header` is the columns' names with commas between them.
    pub fn new(prefix: &Path, kind: &str, header: &str) -> io::Result<Self> {
        let mut file = create(&with_suffix(prefix, &format!("_{kind}.csv")))?;
        writeln!(file, "\"{}\"", header.replace(',', "\",\""))?;
        Ok(Self {
            file,
            row: Row(Vec::new()),
        })
    }

    pub fn row(&mut self, fill: impl FnOnce(&mut Row)) -> io::Result<()> {
        self.row.0.clear();
        fill(&mut self.row);
        self.row.0.pop();
        self.row.0.push(b'\n');
        self.file.write_all(&self.row.0)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Strings are always quoted and numbers never, so that a kernel named `1` stays a string.
pub struct Row(Vec<u8>);

impl Row {
    /// A spreadsheet would run a field that starts like a formula, so that gets a leading `'`.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(b'"');
        if text.starts_with(['=', '+', '-', '@', '\t']) {
            self.0.push(b'\'');
        }
        if text
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~') && byte != b'"')
        {
            self.0.extend(text.as_bytes());
        } else {
            self.0.extend(
                text::escape(text, &['\n', '\t'])
                    .replace('"', "\"\"")
                    .bytes(),
            );
        }
        self.0.extend(b"\",");
        self
    }

    pub fn number(&mut self, number: impl Display) -> &mut Self {
        write!(self.0, "{number},").expect("a vector takes any write");
        self
    }

    /// What is not known is left empty, not written as 0.
    pub fn known(&mut self, number: Option<impl Display>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.number(""),
        }
    }

    pub fn sizes(&mut self, sizes: &[u64]) -> &mut Self {
        sizes.iter().fold(self, |row, size| {
            row.known(Some(size).filter(|size| **size != 0))
        })
    }

    /// Six decimals from 1 upwards, and C's `%.8e` below.
    pub fn real(&mut self, value: f64) -> &mut Self {
        let scientific = format!("{value:.8e}");
        match scientific.split_once('e').filter(|_| value.abs() < 1.0) {
            Some((digits, power)) => {
                self.number(format_args!("{digits}e{:+03}", power.parse().unwrap_or(0)))
            }
            None => self.number(format_args!("{value:.6}")),
        }
    }

    pub fn resources(
        &mut self,
        lds_and_scratch: Option<(u32, u32)>,
        code: Option<Resources>,
    ) -> &mut Self {
        let (lds, scratch) = lds_and_scratch
            .or(code.map(|code| (code.lds_bytes, code.scratch_bytes)))
            .unzip();
        self.known(lds.map(|bytes| u64::from(bytes).next_multiple_of(LDS_GRANULE)))
            .known(scratch)
            .known(code.map(|code| code.vgprs))
            .known(code.map(|code| code.accum_vgprs))
            .known(code.map(|code| code.sgprs))
    }
}
