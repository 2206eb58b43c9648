//! Carries out a scenario's actions, as a host with fake clocks, plugins and handlers.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wasmtime::component::ResourceAny;

use super::calls::Arguments;
use super::clock::Clocked;
use crate::engine::{Backend, Instance};
use crate::store::Location;
use crate::wit::{
    HandlerOutcome, Output, Page, PluginFailure, Report, Settings, Shortfall, Step, Verdicts,
};

const LINE_BYTES: usize = 64;

pub struct Stage {
    location: Location,
    instance: Instance,
    now_us: u64,
    wall_ms: Arc<AtomicU64>,
    kept: HashMap<String, ResourceAny>,
}

fn judge(events: &Page) -> Verdicts {
    let payloads = || events.rows().map(|row| String::from_utf8_lossy(row.payload));
    let accepted: Vec<u8> = payloads()
        .take_while(|text| !text.contains("break"))
        .map(|text| (!text.contains("reject")).into())
        .collect();
    let failure = (accepted.len() < events.len())
        .then(|| PluginFailure { plugin: "fake".into(), message: "broken".into() });
    Verdicts { accepted, failure }
}

impl Stage {
    pub fn new(location: Location) -> Self {
        let wall_ms = Arc::new(AtomicU64::new(1_800_000_000_000));
        let clocked = location.store().map(|store| Clocked {
            store,
            wall_ms: wall_ms.clone(),
            stamps: HashMap::new(),
        });
        let backend =
            clocked.map_or_else(|| location.backend(), |store| Backend::Store(Box::new(store)));
        Stage {
            location,
            instance: Instance::new(backend).unwrap(),
            now_us: 0,
            wall_ms,
            kept: HashMap::new(),
        }
    }

    /// How far the position moves with each added event.
    pub fn scale(&self) -> u64 {
        if matches!(self.location, Location::Folder(_)) { LINE_BYTES as u64 } else { 1 }
    }

    pub fn act(&mut self, action: &str) -> Vec<String> {
        let (verb, rest) = action.split_once(' ').unwrap_or((action, "{}"));
        match verb {
            "kill" => self.instance.drop_task(self.kept.remove(rest).unwrap()),
            "add" => rest.split(' ').for_each(|word| self.add(word)),
            "pass" | "step" => {
                let ms: i64 = rest.parse().unwrap();
                self.wall_ms.store(self.wall_ms.load(Relaxed).strict_add_signed(ms), Relaxed);
                self.now_us += if verb == "pass" { ms as u64 * 1000 } else { 0 };
            }
            _ => {
                let arguments = Arguments(serde_json::from_str(rest).expect(action));
                let task =
                    self.kept.get(verb).copied().unwrap_or_else(|| self.call(verb, &arguments));
                return self.drive(task, &arguments);
            }
        }
        Vec::new()
    }

    fn add(&mut self, word: &str) {
        let (project, kind) = word.split_once(':').unwrap();
        if let Location::Folder(root) = &self.location {
            let line = format!("2027-01-15T08:00:00Z project={project} {kind}=x");
            let mut log = std::fs::File::options()
                .create(true)
                .append(true)
                .open(root.join("events.log"))
                .unwrap();
            return writeln!(log, "{line:width$}", width = LINE_BYTES - 1).unwrap();
        }
        let printed = self.act(&format!(
            r#"log.push {{"project":"{project}","event-type":"{kind}","worker":"w"}}"#
        ));
        assert!(printed[0].starts_with("{\"id\":"), "{printed:?}");
    }

    fn call(&mut self, verb: &str, arguments: &Arguments) -> ResourceAny {
        let (name, export) = verb.split_once('=').unwrap_or(("", verb));
        let (source, now_us) = (self.instance.backend().source(), self.now_us);
        let settings = Settings {
            source,
            output: Output::Json,
            durable: false,
            lock_timeout_ms: None,
            poll_ms: None,
        };
        let task = self
            .instance
            .call(|world, cx| arguments.call(export, world, cx, settings, now_us))
            .unwrap();
        self.kept.insert(name.into(), task);
        task
    }

    fn drive(&mut self, task: ResourceAny, arguments: &Arguments) -> Vec<String> {
        let outcome =
            || arguments.text("error").map_or(HandlerOutcome::Succeeded, HandlerOutcome::Failed);
        let mut reports = Vec::from_iter(arguments.text("signal").map(Report::Signal));
        reports.extend(arguments.flag("reader-left").then_some(Report::ReaderLeft));
        reports.extend(
            arguments.number("ended").map(|token| Report::HandlerEnded((token, outcome()))),
        );
        let (mut input, mut room) =
            (arguments.texts("input").into_iter(), arguments.number("room").unwrap_or(u64::MAX));
        let (mut text, mut running) = (String::new(), true);
        while running {
            let step =
                self.instance.step(task, self.now_us, &std::mem::take(&mut reports)).unwrap();
            let mut remark = |remark: String| {
                text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                text += &format!("! {remark}\n");
            };
            match step {
                Step::Write(bytes) => {
                    let count = room.min(bytes.len() as u64);
                    room -= count;
                    text += &String::from_utf8_lossy(&bytes[..count as usize]);
                    let cut = Report::CutShort(Shortfall { count, failure: Some("full".into()) });
                    reports.push(if count == bytes.len() as u64 { Report::Delivered } else { cut });
                }
                Step::Value(_) => panic!("a typed value in JSON output"),
                Step::Warn(message) => remark(format!("warn {message}")),
                Step::Sleep(sleep) if sleep.until_us <= self.now_us => {}
                Step::Sleep(_) => {
                    remark("asleep".into());
                    running = false;
                }
                Step::ReadInput => reports.push(
                    input
                        .next()
                        .map_or(Report::InputEnded(None), |piece| Report::Input(piece.into())),
                ),
                Step::LoadPlugins(plugins) => {
                    let wanted = plugins.iter().map(|plugin| {
                        plugin.config.split_terminator(',').map(String::from).collect()
                    });
                    reports.push(Report::PluginsLoaded(Ok(wanted.collect())));
                }
                Step::Judge(events) => reports.push(Report::Verdicts(judge(&events))),
                Step::Start(handler) => {
                    remark(format!("start {} {} {}", handler.token, handler.event, handler.attempt))
                }
                Step::Stop(stop) => {
                    remark(format!("{} {}", if stop.force { "kill" } else { "stop" }, stop.token))
                }
                Step::End(ending) => {
                    let kind = |error: &crate::wit::Error| {
                        format!("{:?}", crate::Error(error.clone()).kind()).to_lowercase()
                    };
                    ending
                        .iter()
                        .for_each(|error| remark(format!("{}: {}", kind(error), error.message)));
                    running = false;
                }
            }
        }
        text.lines().map(String::from).collect()
    }
}
