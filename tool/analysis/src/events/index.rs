//! Each file numbers names and devices for itself. This numbers them for the whole run.

use super::stacks;
use crate::sites::owners::Owners;
use crate::{Site, Sites, text};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use wavemeter_activity::Op;
use wavemeter_recording::reader::Definitions;
use wavemeter_recording::{Device, DeviceId, Function, Kind, SiteId};

/// Programs put step numbers into range names. Beyond this many names, the rest share one.
const MAX_ANNOTATION_NAMES: usize = 10_000;
const OTHER_ANNOTATIONS: &str = "(other names)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Kernel,
    Copy,
    Other,
}

/// What a row of a report is about: a kernel, or a kind of other command.
#[derive(Clone, Debug)]
pub struct Subject {
    pub class: Class,
    pub name: Arc<str>,
    pub symbol: Arc<str>,
    /// A kernel that communicates between ranks, and spends much of its time waiting for them.
    pub is_collective: bool,
}

/// A subject on one device. Kernels of one name from different programs are different variants.
#[derive(Clone, Debug)]
pub struct Variant {
    pub subject: usize,
    pub device: Option<usize>,
    /// 0 if unknown.
    pub program: u64,
    pub(crate) code: Option<Box<wavemeter_metrics::Resources>>,
    /// What the runtime says that each work-item keeps in memory for lack of registers.
    pub(crate) spilled_bytes: Option<u32>,
    /// What it says that each group needs of local memory, without the launch's arguments.
    pub(crate) local_bytes: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct KnownDevice {
    pub machine: String,
    pub device: Device,
}

impl KnownDevice {
    pub fn title(&self) -> String {
        match (&self.device.name, self.device.node) {
            (name, Some(node)) if name.is_empty() => format!("GPU at node {node}"),
            (name, _) => name.clone(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Index {
    pub subjects: Vec<Subject>,
    pub devices: Vec<KnownDevice>,
    pub variants: Vec<Variant>,
    pub functions: Vec<Function>,
    pub sites: Vec<Arc<Site>>,
    /// Those of the host samples.
    pub stacks: Vec<stacks::Stack>,
    /// The names of ranges and marks.
    pub annotations: Vec<String>,
    lookup: Lookup,
}

/// The lengths of an index's lists at some time.
#[derive(Default)]
pub(crate) struct Extent([usize; 7]);

/// What is needed only while the run is read.
#[derive(Default)]
struct Lookup {
    subjects: FxHashMap<(Class, Arc<str>), usize>,
    /// By subject, device plus one, and program.
    variants: BTreeMap<(u32, u32, u64), u32>,
    devices: FxHashMap<(String, Identity), usize>,
    functions: FxHashMap<String, usize>,
    sites: FxHashMap<Arc<Site>, usize>,
    annotations: FxHashMap<String, usize>,
    symbols: Sites,
    stacks: stacks::Lookup,
}

impl std::fmt::Debug for Lookup {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Lookup").finish_non_exhaustive()
    }
}

/// What makes a device the same in two processes of one machine.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Identity {
    Node(u32),
    /// The name, and the position among a process's devices of that name.
    Named(String, usize),
}

fn packed(subject: usize, device: Option<usize>, program: u64) -> (u32, u32, u64) {
    (
        subject as u32,
        device.map_or(0, |it| it as u32 + 1),
        program,
    )
}

impl Index {
    pub(crate) fn subject(&mut self, kind: Kind, symbol: Option<&[u8]>) -> usize {
        let class = match kind.op() {
            _ if kind.is_kernel() => Class::Kernel,
            Some(Op::Copy) => Class::Copy,
            _ => Class::Other,
        };
        let symbol = symbol.filter(|symbol| class == Class::Kernel && !symbol.is_empty());
        let name = match symbol {
            Some(symbol) => text::demangle(symbol),
            None if kind == Kind::KERNEL => "(unnamed kernel)".into(),
            None => kind.to_string(),
        };
        *self
            .lookup
            .subjects
            .entry((class, name.into()))
            .or_insert_with_key(|(_, name)| {
                let symbol = text::decode(symbol.unwrap_or_default());
                self.subjects.push(Subject {
                    class,
                    name: name.clone(),
                    is_collective: crate::is_collective(name.as_bytes()),
                    symbol: if symbol == **name {
                        name.clone()
                    } else {
                        symbol.into()
                    },
                });
                self.subjects.len() - 1
            })
    }

    /// `describe` fills in a new variant.
    pub(crate) fn variant(
        &mut self,
        key: (usize, Option<usize>, u64),
        describe: impl FnOnce(&mut Variant),
    ) -> usize {
        let (subject, device, program) = key;
        let known = self.lookup.variants.entry(packed(subject, device, program));
        *known.or_insert_with(|| {
            let mut variant = Variant {
                subject,
                device,
                program,
                code: None,
                spilled_bytes: None,
                local_bytes: None,
            };
            describe(&mut variant);
            self.variants.push(variant);
            self.variants.len() as u32 - 1
        }) as usize
    }

    /// The program of a subject on a device, if there is just one. Else 0.
    pub(crate) fn only_program(&self, subject: usize, device: Option<usize>) -> u64 {
        let all = packed(subject, device, 0)..=packed(subject, device, u64::MAX);
        let mut programs = self
            .lookup
            .variants
            .range(all)
            .map(|((.., program), _)| *program);
        programs
            .next()
            .filter(|_| programs.next().is_none())
            .unwrap_or(0)
    }

    pub(crate) fn function(&mut self, function: &Function) -> usize {
        let known = self.lookup.functions.entry(function.name.clone());
        *known.or_insert_with(|| {
            self.functions.push(function.clone());
            self.functions.len() - 1
        })
    }

    /// Stacks that lead to the same place in the program are one site.
    pub(crate) fn add_site(&mut self, definitions: &Definitions, id: SiteId) -> Option<usize> {
        let site = Arc::new(self.lookup.symbols.resolve(definitions, id)?);
        Some(*self.lookup.sites.entry(site).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            self.sites.len() - 1
        }))
    }

    pub(crate) fn stack_lookup(&mut self) -> (&mut Owners, &mut stacks::Lookup) {
        (&mut self.lookup.symbols.owners, &mut self.lookup.stacks)
    }

    pub fn site(&self, site: Option<usize>) -> Option<Site> {
        Some(Site::clone(&self.sites[site?]))
    }

    pub(crate) fn annotation(&mut self, text: &str) -> usize {
        if let Some(known) = self.lookup.annotations.get(text) {
            return *known;
        }
        let fits = self.annotations.len() < MAX_ANNOTATION_NAMES;
        let text = if fits { text } else { OTHER_ANNOTATIONS };
        *self
            .lookup
            .annotations
            .entry(text.into())
            .or_insert_with(|| {
                self.annotations.push(text.into());
                self.annotations.len() - 1
            })
    }

    /// What has been added since `then`, which becomes now. A device is as it was first described.
    pub(crate) fn since(&self, Extent(then): &mut Extent) -> Self {
        fn rest<T: Clone>(all: &[T], known: &mut usize) -> Vec<T> {
            all[std::mem::replace(known, all.len())..].to_vec()
        }
        Self {
            subjects: rest(&self.subjects, &mut then[0]),
            devices: rest(&self.devices, &mut then[1]),
            variants: rest(&self.variants, &mut then[2]),
            functions: rest(&self.functions, &mut then[3]),
            sites: rest(&self.sites, &mut then[4]),
            stacks: rest(&self.stacks, &mut then[5]),
            annotations: rest(&self.annotations, &mut then[6]),
            lookup: Lookup::default(),
        }
    }

    /// Keeps a copy up to date with what [`Self::since`] gave.
    pub(crate) fn append(&mut self, news: Self) {
        self.subjects.extend(news.subjects);
        self.devices.extend(news.devices);
        self.variants.extend(news.variants);
        self.functions.extend(news.functions);
        self.sites.extend(news.sites);
        self.stacks.extend(news.stacks);
        self.annotations.extend(news.annotations);
    }

    /// Nothing is added after this.
    pub(crate) fn close(&mut self) {
        self.lookup = Lookup::default();
        self.subjects.shrink_to_fit();
        self.variants.shrink_to_fit();
    }

    /// Adds a file's devices, and returns their positions in [`Self::devices`].
    pub(crate) fn add_devices(&mut self, definitions: &Definitions) -> FxHashMap<DeviceId, usize> {
        let machine = &definitions.process.host;
        let mut namesakes = FxHashMap::<&str, usize>::default();
        let mut positions = FxHashMap::default();
        for (id, device) in &definitions.devices {
            let identity = device.node.map(Identity::Node).unwrap_or_else(|| {
                let seen = namesakes.entry(&device.name).or_default();
                *seen += 1;
                Identity::Named(device.name.clone(), *seen)
            });
            let known = || KnownDevice {
                machine: machine.clone(),
                device: device.clone(),
            };
            let position = *self
                .lookup
                .devices
                .entry((machine.clone(), identity))
                .or_insert_with(|| {
                    self.devices.push(known());
                    self.devices.len() - 1
                });
            if self.devices[position].device.properties.len() < device.properties.len() {
                self.devices[position] = known();
            }
            positions.insert(*id, position);
        }
        positions
    }
}
