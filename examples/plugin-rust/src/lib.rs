//! Prints each kernel's slowest launch, each launching function's slowest call and, with
//! `--pmc`, the largest value of each counter.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use wavemeter_plugin::{CallClass, Error, Host, Op, Plugin, Subscription};

/// For each thing measured, how many values there were and the largest.
#[derive(Default)]
struct Maxima(Mutex<BTreeMap<String, (u64, u64)>>);

impl Maxima {
    fn add(&self, what: String, value: u64) {
        let mut all = self.0.lock().unwrap();
        let (count, largest) = all.entry(what).or_default();
        *count += 1;
        *largest = value.max(*largest);
    }
}

struct Slowest {
    maxima: Arc<Maxima>,
    subscriptions: [Subscription; 3],
}

impl Plugin for Slowest {
    fn start(host: Host) -> Result<Self, Error> {
        let maxima = Arc::new(Maxima::default());
        let [times, values, lengths] = [(); 3].map(|()| maxima.clone());
        let launches = host.on_activity(&[Op::Dispatch], move |record| {
            let kernel = record.kernel_name().unwrap_or_default().to_string_lossy();
            let ns = record.end_ns.saturating_sub(record.begin_ns);
            times.add(format!("{kernel} ns"), ns);
        })?;
        let counters = host.on_counters(move |dispatch| {
            let kernel = dispatch.kernel_name().to_string_lossy();
            for counter in dispatch.counters() {
                let name = counter.name.to_string_lossy();
                values.add(format!("{kernel} {name}"), counter.value);
            }
        })?;
        let calls = host.on_calls(&[CallClass::Launch], move |call| {
            let function = call.function().to_string_lossy();
            lengths.add(format!("{function} ns"), call.end_ns - call.begin_ns);
        })?;
        Ok(Slowest {
            maxima,
            subscriptions: [launches, counters, calls],
        })
    }

    fn finish(self) {
        drop(self.subscriptions);
        for (what, (count, largest)) in self.maxima.0.lock().unwrap().iter() {
            eprintln!("slowest: {what}: {count} launches, at most {largest}");
        }
    }
}

wavemeter_plugin::export!(Slowest);
