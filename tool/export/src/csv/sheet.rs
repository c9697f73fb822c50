//! One CSV file, in rocprofv3's manner of quoting and of writing numbers.

use crate::output::{Draft, with_suffix};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use wavemeter_analysis::aside::Aside;
use wavemeter_analysis::report::Resources;
use wavemeter_analysis::text;

const LDS_GRANULE: u64 = 512;
const BUFFER_BYTES: usize = 1 << 19;

/// A kind of file. The columns' names have commas between them.
pub struct Form {
    pub kind: &'static str,
    pub columns: &'static str,
    /// Those that rocprofv3 lacks. Each begins with a comma.
    pub ours: &'static str,
}

pub struct Sheet {
    path: PathBuf,
    /// With the buffer that was last written.
    draft: Aside<(Option<Draft>, Row)>,
    /// What is not yet in the draft.
    pending: Row,
    has_rows: bool,
    with_ours: bool,
}

impl Sheet {
    pub fn new(prefix: &Path, form: &Form, with_ours: bool) -> Self {
        let ours = if with_ours { form.ours } else { "" };
        let header = format!("\"{}{ours}\"", form.columns).replace(',', "\",\"");
        let path = with_suffix(prefix, &format!("_{}.csv", form.kind));
        Self {
            with_ours,
            ..Self::at(path, header)
        }
    }

    pub fn at(path: PathBuf, header: String) -> Self {
        Self {
            path,
            draft: Aside::default(),
            pending: Row((header + "\n").into()),
            has_rows: false,
            with_ours: false,
        }
    }

    #[inline]
    pub fn row(
        &mut self,
        columns: impl FnOnce(&mut Row) -> &mut Row,
        ours: impl FnOnce(&mut Row) -> &mut Row,
    ) -> io::Result<()> {
        columns(&mut self.pending);
        if self.with_ours {
            ours(&mut self.pending);
        }
        self.pending.0.pop();
        self.pending.0.push(b'\n');
        self.has_rows = true;
        match self.pending.0.len() {
            BUFFER_BYTES.. => self.flush_aside(),
            _ => Ok(()),
        }
    }

    fn take_draft(&mut self) -> io::Result<(Draft, Row)> {
        let (draft, spare) = self.draft.take()?;
        Ok((draft.map_or_else(|| Draft::new(&self.path), Ok)?, spare))
    }

    #[cold]
    fn flush_aside(&mut self) -> io::Result<()> {
        let (draft, spare) = self.take_draft()?;
        let mut full = std::mem::replace(&mut self.pending, spare);
        self.draft.start(move || {
            draft.append(&full.0)?;
            full.clear();
            Ok((Some(draft), full))
        })
    }

    fn flush(&mut self) -> io::Result<Draft> {
        let (draft, _) = self.take_draft()?;
        draft.append(&std::mem::take(&mut self.pending).0)?;
        Ok(draft)
    }

    /// Gives up the buffers while other processes' files are written.
    pub fn rest(&mut self) -> io::Result<()> {
        if self.has_rows {
            self.draft = Aside::new((Some(self.flush()?), Row::default()));
        }
        Ok(())
    }

    /// The whole file, or the name of one that is left out because it has no rows.
    pub fn close(mut self, even_if_empty: bool) -> io::Result<Result<Draft, PathBuf>> {
        match self.has_rows || even_if_empty {
            true => self.flush().map(Ok),
            false => Ok(Err(self.path)),
        }
    }
}

/// Cells, each with a comma after it. Strings are always quoted and numbers never, so that a
/// kernel named `1` stays a string.
#[derive(Clone, Default)]
pub struct Row(Vec<u8>);

impl Row {
    /// A spreadsheet would run a field that starts like a formula, so that gets a leading `'`.
    /// Some trim a field first.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(b'"');
        if text.starts_with('\t') || text.trim_start().starts_with(['=', '+', '-', '@']) {
            self.0.push(b'\'');
        }
        let plain = |byte| matches!(byte, b' '..=b'~') && byte != b'"';
        if text.bytes().all(plain) {
            self.0.extend_from_slice(text.as_bytes());
        } else {
            let escaped = text::escape(text, &['\n', '\t']).replace('"', "\"\"");
            self.0.extend_from_slice(escaped.as_bytes());
        }
        self.0.extend_from_slice(b"\",");
        self
    }

    /// Cells that were made earlier, because many rows have them.
    #[inline]
    pub fn cells(&mut self, cells: &Row) -> &mut Self {
        self.0.extend_from_slice(&cells.0);
        self
    }

    pub fn clear(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    #[inline]
    fn bare(&mut self, cell: &str) -> &mut Self {
        self.0.extend_from_slice(cell.as_bytes());
        self.0.push(b',');
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.bare(itoa::Buffer::new().format(number))
    }

    /// What is not known is left empty, not written as 0.
    #[inline]
    pub fn known(&mut self, number: Option<impl itoa::Integer>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.blank(),
        }
    }

    #[inline]
    pub fn blank(&mut self) -> &mut Self {
        self.bare("")
    }

    /// A column's name and a comma, with quotes only if it needs them.
    pub fn heading(name: &str) -> String {
        match name.starts_with(char::is_alphabetic)
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-.[]".contains(c))
        {
            true => format!("{name},"),
            false => String::from_utf8_lossy(&Self::default().text(name).0).into(),
        }
    }

    pub fn agent(&mut self, agent: Option<usize>) -> &mut Self {
        self.text(&agent.map(|it| format!("Agent {it}")).unwrap_or_default())
    }

    pub fn sizes(&mut self, sizes: &[u64]) -> &mut Self {
        let known = sizes.iter().map(|size| Some(*size).filter(|it| *it != 0));
        known.fold(self, Self::known)
    }

    /// Not through a float, which would round a large count.
    pub fn count(&mut self, count: u64) -> &mut Self {
        if count == 0 {
            return self.real(0.0);
        }
        self.number(count).0.pop();
        self.bare(".000000")
    }

    /// Six decimals from 1 upwards, and C's `%.8e` below.
    pub fn real(&mut self, value: f64) -> &mut Self {
        if value.is_nan() {
            return self.bare("nan");
        }
        let small = (value.abs() < 1.0).then(|| format!("{value:.8e}"));
        _ = match small.as_ref().and_then(|text| text.split_once('e')) {
            Some((digits, power)) => write!(self.0, "{digits}e{:+03},", power.parse().unwrap_or(0)),
            None => write!(self.0, "{value:.6},"),
        };
        self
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
