//! Reads a Compose file's YAML, with its anchors and merge keys, within fixed limits.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};

const DEEPEST: usize = 32;
/// The bytes of all values together. An alias counts as much as what it repeats.
const LARGEST: usize = 16 << 20;
const BYTES_OF_A_VALUE: usize = 64;

struct Loader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each with its size.
    anchors: FxHashMap<usize, (Value, usize)>,
    size: usize,
}

/// The first document, in which every scalar is a string.
pub fn read(text: &str) -> Option<Value> {
    let mut loader = Loader {
        parser: Parser::new_from_str(text),
        anchors: FxHashMap::default(),
        size: 0,
    };
    loop {
        match loader.next()? {
            Event::StreamStart | Event::DocumentStart => {}
            event => return loader.value(event, 0),
        }
    }
}

impl Loader<'_> {
    fn next(&mut self) -> Option<Event> {
        Some(self.parser.next_token().ok()?.0)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.size += bytes;
        (self.size <= LARGEST).then_some(())
    }

    fn value(&mut self, event: Event, depth: usize) -> Option<Value> {
        let before = self.size;
        self.spend(BYTES_OF_A_VALUE).filter(|()| depth < DEEPEST)?;
        let (value, anchor) = match event {
            Event::Scalar(text, _, anchor, _) => {
                self.spend(text.len())?;
                (Value::String(text), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                self.spend(self.anchors.get(&anchor)?.1)?;
                return Some(self.anchors.get(&anchor)?.0.clone());
            }
            _ => return None,
        };
        if anchor != 0 {
            let size = self.size - before;
            self.spend(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Some(value)
    }

    fn sequence(&mut self, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Some(items.into()),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Option<Value> {
        let mut map = Map::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Some(map.into()),
                event => self.value(event, depth)?.as_str()?.to_owned(),
            };
            let event = self.next()?;
            match self.value(event, depth)? {
                Value::Array(bases) if key == "<<" => {
                    bases.into_iter().for_each(|base| inherit(&mut map, base));
                }
                base if key == "<<" => inherit(&mut map, base),
                value => drop(map.insert(key, value)),
            }
        }
    }
}

fn inherit(map: &mut Map<String, Value>, base: Value) {
    if let Value::Object(base) = base {
        for (key, value) in base {
            map.entry(key).or_insert(value);
        }
    }
}
