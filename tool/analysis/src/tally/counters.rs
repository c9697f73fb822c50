//! The counter values of some launches, added up.

use crate::report::{Number, Values};
use crate::stats::Moments;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use wavemeter_metrics::{Output, Value};

#[derive(Default)]
pub struct Counters(BTreeMap<String, Total>);

#[derive(Default)]
struct Total {
    derived: bool,
    launches: u64,
    sum: u128,
    defined: Moments,
}

impl Counters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, values: &[(&Output, Value)]) {
        for (output, value) in values {
            let total = match self.0.get_mut(&output.name) {
                Some(total) => total,
                None => self.0.entry(output.name.clone()).or_default(),
            };
            total.derived |= output.is_metric() || matches!(value, Value::Real(_));
            total.launches += 1;
            match *value {
                Value::Count(count) => {
                    total.sum += u128::from(count);
                    total.defined.add(count as f64);
                }
                Value::Real(real) => total.defined.add(real),
                Value::Undefined => {}
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (name, more) in &other.0 {
            let total = self.0.entry(name.clone()).or_default();
            total.derived |= more.derived;
            total.launches += more.launches;
            total.sum += more.sum;
            total.defined.merge(&more.defined);
        }
    }

    pub fn values(&self) -> Arc<Values> {
        static NONE: LazyLock<Arc<Values>> = LazyLock::new(Arc::default);
        if self.is_empty() {
            return NONE.clone();
        }
        let mut values = Values::default();
        for (name, total) in &self.0 {
            let number = match total.derived {
                _ if total.defined.count == 0 => Number::Undefined,
                true => Number::Mean(total.defined.mean),
                false => Number::Sum(total.sum),
            };
            values.counters.insert(name.clone(), number);
            values.counted_launches.insert(name.clone(), total.launches);
            values.per_launch.insert(name.clone(), total.defined);
        }
        Arc::new(values)
    }
}
