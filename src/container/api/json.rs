//! JSON as the daemons read it. Go matches the fields of a struct without regard to case, and merges
//! those that are repeated.

use std::fmt::{self, Formatter};

use rustc_hash::FxHashMap;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};
use serde_json::Value;

/// A value whose objects keep the order of their keys, and keys that are repeated.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Object(Vec<(String, Node)>),
    Array(Vec<Node>),
    Text(String),
    /// A number, a boolean or null.
    Plain(Value),
}

const NULL: Node = Node::Plain(Value::Null);

impl Node {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        match bytes.trim_ascii() {
            [] => Ok(NULL),
            bytes => serde_json::from_slice(bytes),
        }
    }

    pub fn of(value: &Value) -> Self {
        Self::deserialize(value).unwrap_or(NULL)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Makes it a struct that has each field once, so that the daemon finds only what guard finds.
    /// Anything but an object has no fields: the daemon refuses it, or takes it for nothing.
    pub fn fields(&mut self) -> Fields<'_> {
        let Self::Object(pairs) = self else {
            return Fields(None);
        };
        let mut positions = FxHashMap::<String, usize>::default();
        for (key, value) in std::mem::take(pairs) {
            let folded = fold(&key);
            if let Some(&position) = positions.get(&folded) {
                pairs[position].1.merge(value);
                continue;
            }
            pairs.push((if key.is_ascii() { key } else { folded.clone() }, value));
            positions.insert(folded, pairs.len() - 1);
        }
        Fields(Some(pairs))
    }

    fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Object(pairs), Self::Object(more)) => pairs.extend(more),
            (_, Self::Plain(Value::Null)) => {}
            (earlier, later) => *earlier = later,
        }
    }

    /// Whether it is more than what Go has in a field that is left out.
    pub fn is_set(&self) -> bool {
        match self {
            Self::Object(pairs) => pairs.iter().any(|(_, value)| value.is_set()),
            Self::Array(items) => !items.is_empty(),
            Self::Text(text) => !text.is_empty(),
            Self::Plain(value) => !(value.is_null() || *value == false || *value == 0),
        }
    }

    pub fn is_null(&self) -> bool {
        *self == NULL
    }

    /// Its text, or else its JSON.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Plain(Value::Null) => String::new(),
            other => String::from_utf8_lossy(&other.to_bytes()).into_owned(),
        }
    }

    /// The items of a list. Some fields take a single item in the place of a list.
    pub fn items(&mut self) -> &mut [Node] {
        match self {
            Self::Array(items) => items,
            single if single.is_set() => std::slice::from_mut(single),
            _ => &mut [],
        }
    }

    /// The entries of a map, whose keys are data and keep their case.
    pub fn entries(&mut self) -> &mut [(String, Node)] {
        match self {
            Self::Object(pairs) => pairs,
            _ => &mut [],
        }
    }
}

/// The Kelvin sign and the long s are the only letters that Go matches with ASCII ones. Its other
/// reader, which Podman uses, lowers the dotted capital I too.
fn fold(key: &str) -> String {
    let letters = key.chars().map(|letter| match letter {
        '\u{212a}' => 'k',
        '\u{17f}' => 's',
        '\u{130}' => 'i',
        other => other.to_ascii_lowercase(),
    });
    letters.collect()
}

/// The fields of a struct.
pub struct Fields<'a>(Option<&'a mut Vec<(String, Node)>>);

impl Fields<'_> {
    pub fn get(&mut self, name: &str) -> Option<&mut Node> {
        let mut pairs = self.0.as_mut()?.iter_mut();
        let (_, value) = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub fn inner(&mut self, name: &str) -> Fields<'_> {
        self.get(name).map_or(Fields(None), Node::fields)
    }

    pub fn is_set(&mut self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.is_set())
    }

    pub fn text(&mut self, name: &str) -> String {
        self.get(name).map(|it| it.text()).unwrap_or_default()
    }

    pub fn items(&mut self, name: &str) -> &mut [Node] {
        self.get(name).map_or(&mut [], Node::items)
    }

    pub fn texts(&mut self, name: &str) -> Vec<String> {
        self.items(name).iter().map(Node::text).collect()
    }

    pub fn entries(&mut self, name: &str) -> &mut [(String, Node)] {
        self.get(name).map_or(&mut [], Node::entries)
    }

    /// Replaces a field that is there.
    pub fn replace(&mut self, name: &str, text: impl Into<String>) {
        if let Some(value) = self.get(name) {
            *value = Node::Text(text.into());
        }
    }

    /// Adds to the list `name`.
    pub fn extend(&mut self, name: &str, more: Vec<Node>) {
        if more.is_empty() {
            return;
        }
        let items = [self.items(name).to_vec(), more].concat();
        if let Some(pairs) = &mut self.0 {
            pairs.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
            pairs.push((name.to_owned(), Node::Array(items)));
        }
    }

    /// The fields that are set, and are in none of the `known` lists of words.
    pub fn unknown(&self, known: &[&str]) -> Vec<String> {
        let is_known = |key: &str| {
            let mut names = known.iter().flat_map(|list| list.split_ascii_whitespace());
            names.any(|name| name.eq_ignore_ascii_case(key))
        };
        let pairs = self.0.iter().flat_map(|pairs| pairs.iter());
        let unknown = pairs.filter(|(key, value)| value.is_set() && !is_known(key));
        unknown.map(|(key, _)| key.clone()).collect()
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(pairs) => serializer.collect_map(pairs.iter().map(|(key, it)| (key, it))),
            Self::Array(items) => items.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Plain(value) => value.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(NULL)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Plain(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Plain(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Plain(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Plain(value.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Node::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut pairs = Vec::new();
        while let Some(pair) = access.next_entry()? {
            pairs.push(pair);
        }
        Ok(Node::Object(pairs))
    }
}
