//! Loads the plugins named in the environment. One that cannot run is named and left out.

use super::{BuiltIn, Plugins, table};
use crate::session::Session;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::cell::Cell;
use std::error::Error;
use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_plugin::abi::{ABI_VERSION, Entry, PluginTable};

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("{}. Check its path and the libraries that it needs", cause(.0))]
    Load(libloading::Error),
    #[error("it does not export wavemeter_plugin_entry. See wavemeter/plugin.h")]
    NoEntry,
    #[error("its table is missing, too short or has no start function. See wavemeter/plugin.h")]
    BadTable,
    #[error(
        "it was built for plugin ABI {0}, and this wavemeter has ABI {ABI_VERSION}. \
         Rebuild it with this version's plugin.h"
    )]
    Version(u32),
    #[error("it failed to start: {0}")]
    Failed(String),
}

fn cause(error: &libloading::Error) -> String {
    error.source().unwrap_or(error).to_string()
}

thread_local! {
    static LOADING: Cell<bool> = const { Cell::new(false) };
}

impl Plugins {
    /// Newest first, as with destructors.
    pub(in crate::session) fn finish(&self) {
        let running = self
            .running
            .get()
            .map(|all| std::mem::take(&mut *all.lock()));
        let running = running.unwrap_or_default();
        for finish in running.iter().rev().filter_map(|plugin| plugin.finish) {
            // SAFETY: the plugin started, is never unloaded, and is finished once.
            unsafe { finish() };
        }
    }
}

impl Session {
    /// Loads them once. Other threads wait for that, so that no plugin misses the first commands.
    #[inline]
    pub(in crate::session) fn load_plugins(&self) {
        // A plugin may call back into us as it starts, for instance through roctx.
        if self.plugins.running.get().is_none() && !LOADING.replace(true) {
            self.plugins
                .running
                .get_or_init(|| self.start_plugins().into());
            LOADING.set(false);
        }
    }

    fn start_plugins(&self) -> Vec<PluginTable> {
        let mut running = Vec::new();
        if self.plugins.subscribers.claimed.swap(true, Relaxed) {
            return running;
        }
        let paths = &self.settings.plugins;
        for (index, path) in paths.iter().enumerate() {
            if paths[..index].contains(path) {
                continue;
            }
            let mut built_ins = inventory::iter::<BuiltIn>.into_iter();
            let started = match built_ins.find(|built_in| path == Path::new(built_in.name)) {
                Some(built_in) => {
                    (built_in.start)(self.activity()).map_err(|e| Refusal::Failed(e.to_string()))
                }
                None => start(path).map(|plugin| running.push(plugin)),
            };
            if let Err(refusal) = started {
                self.warn(format!("plugin {} is left out: {refusal}.", path.display()));
            }
        }
        running
    }
}

fn start(path: &Path) -> Result<PluginTable, Refusal> {
    // Never unloaded: threads and exit handlers of the plugin's own may outlive a refusal.
    let flags = RTLD_NOW | RTLD_LOCAL | libc::RTLD_NODELETE;
    // SAFETY: the user asked us to run this library, whose entry point `plugin.h` declares.
    let plugin = unsafe {
        let library = Library::open(Some(path), flags).map_err(Refusal::Load)?;
        let entry = library.get::<Entry>(c"wavemeter_plugin_entry");
        read_table(entry.map_err(|_| Refusal::NoEntry)?())?
    };
    let start = plugin.start.ok_or(Refusal::BadTable)?;
    // SAFETY: by `plugin.h`, it takes our table and returns null or a C string.
    table::all_or_nothing(|| unsafe {
        match start((&raw const table::HOST).cast()).as_ref() {
            None => Ok(()),
            Some(why) => Err(Refusal::Failed(
                CStr::from_ptr(why).to_string_lossy().into(),
            )),
        }
    })?;
    Ok(plugin)
}

/// # Safety
/// `table` is null, or starts with its size and version and is as long as it says.
unsafe fn read_table(table: *const PluginTable) -> Result<PluginTable, Refusal> {
    // SAFETY: the caller's promise.
    let header = unsafe { table.cast::<[u32; 2]>().as_ref() };
    let &[size, version] = header.ok_or(Refusal::BadTable)?;
    if version != ABI_VERSION {
        return Err(Refusal::Version(version));
    }
    // Fields that a later release appends must be read only if `size` covers them.
    if (size as usize) < size_of::<PluginTable>() {
        return Err(Refusal::BadTable);
    }
    // SAFETY: it is long enough.
    Ok(unsafe { *table })
}
