//! Any bytes are refused, or read to their end, without a panic.
#![no_main]

use std::io::{self, Cursor};
use wavemeter_recording::reader::{Entry, Outcome, Reader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut reader) = Reader::new(Cursor::new(bytes)) else {
        return;
    };
    let definitions = &reader.definitions;
    let mut events = 0;
    let mut visit = |entry: Entry<'_>| {
        events += 1;
        if let Entry::Command(command, Outcome::Ran { start, end }, _) = entry
            && let Some(queue) = definitions.queues.get(&command.shape.queue)
        {
            let timeline = definitions.timeline(queue.clock);
            assert!(start > end || timeline.to_host(start) <= timeline.to_host(end));
        }
        io::Result::Ok(())
    };
    while reader.events.next_entries(definitions, &mut visit).unwrap() {}
    assert!(events * 8 <= bytes.len());
});
