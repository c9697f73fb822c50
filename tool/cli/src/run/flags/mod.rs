//! The flags that `run` and `env` share, with a file for each topic.
//!
//! A topic has an `Args`, and tells the library what was asked for through its `variables`.

mod cost;
pub mod counters;
mod interval;
mod tracing;
mod window;

use super::attach::{self, Variables};
use anyhow::Result;

#[derive(clap::Args, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub tracing: tracing::Args,

    #[command(flatten)]
    pub window: window::Args,

    #[command(flatten)]
    pub cost: cost::Args,

    #[command(flatten)]
    pub counters: counters::Args,
}

impl Flags {
    /// What every pass has in common.
    pub fn variables(&self) -> Result<Variables> {
        let mut variables = attach::library_variables()?;
        if let Some((_, Some(list))) = variables.iter_mut().find(|(name, _)| *name == "LD_PRELOAD")
        {
            *list = [&self.tracing.preload[..], std::slice::from_ref(list)]
                .concat()
                .join(":".as_ref());
        }
        variables.extend(self.tracing.variables()?);
        variables.extend(self.window.variables());
        variables.extend(self.cost.variables(self.tracing.kernel_rename));
        variables.extend(self.counters.variables());
        Ok(variables)
    }
}
