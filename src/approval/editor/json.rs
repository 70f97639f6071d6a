//! JSON that keeps the order of its keys, since an editor draws a form's fields in that order.

use std::borrow::Cow;
use std::fmt;
use std::ops::Index;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

/// A short text of many small values would otherwise take forty times its size in memory.
const MOST_VALUES: usize = 1_000_000;

pub type Object = IndexMap<String, Json>;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(String),
    List(Vec<Json>),
    #[serde(serialize_with = "in_order")]
    Object(Box<Object>),
}

fn in_order<S: serde::Serializer>(object: &Object, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(object)
}

impl Json {
    /// Of a key that is repeated, the last value counts. After an error, the value holds what came
    /// before the error.
    pub fn parse(bytes: &[u8]) -> (Self, serde_json::Result<()>) {
        let bytes = without_lone_surrogates(bytes);
        let (mut value, mut room) = (Self::Null, MOST_VALUES);
        let mut parser = serde_json::Deserializer::from_slice(&bytes);
        let slot = Slot {
            value: &mut value,
            room: &mut room,
        };
        let result = slot.deserialize(&mut parser).and_then(|()| parser.end());
        (value, result)
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => number.as_u64(),
            _ => None,
        }
    }

    /// Nothing, unless it is a list.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The value at the end of a path of keys.
    pub fn at_mut(&mut self, path: &[&str]) -> Option<&mut Self> {
        path.iter().try_fold(self, |value, key| match value {
            Self::Object(object) => object.get_mut(*key),
            _ => None,
        })
    }

    /// Sets all that `patch` sets, and keeps the rest.
    pub fn merge(&mut self, patch: &Self) {
        match (self, patch) {
            (Self::Object(own), Self::Object(patch)) => {
                for (key, value) in patch.iter() {
                    own.entry(key.clone()).or_default().merge(value);
                }
            }
            (own, _) => *own = patch.clone(),
        }
    }

    /// Drops the other keys of the object at `path`, if there is one.
    pub fn retain_keys(&mut self, path: &[&str], is_kept: impl Fn(&str) -> bool) {
        if let Some(Self::Object(object)) = self.at_mut(path) {
            object.retain(|key, _| is_kept(key));
        }
    }
}

/// As in JavaScript, what is missing is null.
impl Index<&str> for Json {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        match self {
            Self::Object(object) => object.get(key).unwrap_or(&Self::Null),
            _ => &Self::Null,
        }
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::parse(value.to_string().as_bytes()).0
    }
}

/// Parses into `value`, so that an error leaves what has been read so far.
struct Slot<'a> {
    value: &'a mut Json,
    room: &'a mut usize,
}

impl Slot<'_> {
    fn fill<E>(self, value: Json) -> Result<(), E> {
        *self.value = value;
        Ok(())
    }

    fn for_part<'a>(&'a mut self, value: &'a mut Json) -> Slot<'a> {
        let room = &mut *self.room;
        Slot { value, room }
    }

    fn read_entries<'de, A: MapAccess<'de>>(
        &mut self,
        mut entries: A,
        object: &mut Object,
    ) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key()? {
            entries.next_value_seed(self.for_part(object.entry(key).or_default()))?;
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        let too_many = || de::Error::custom(format_args!("more than {MOST_VALUES} values"));
        *self.room = self.room.checked_sub(1).ok_or_else(too_many)?;
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Slot<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.fill(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.fill(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.fill(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.fill(Json::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.fill(serde_json::Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.fill(Json::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let (mut items, mut item) = (Vec::new(), Json::Null);
        while let Some(()) = elements.next_element_seed(self.for_part(&mut item))? {
            items.push(std::mem::take(&mut item));
        }
        self.fill(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, entries: A) -> Result<(), A::Error> {
        let mut object = Box::default();
        let result = self.read_entries(entries, &mut object);
        *self.value = Json::Object(object);
        result
    }
}

/// JavaScript writes half of a surrogate pair when it cuts a text in the middle of an emoji. A Rust
/// string cannot hold that, so it becomes the replacement character.
fn without_lone_surrogates(bytes: &[u8]) -> Cow<'_, [u8]> {
    const LENGTH: usize = br"\ud83d".len();
    let (mut repaired, mut position) = (Cow::Borrowed(bytes), 0);
    while let Some(offset) = bytes
        .get(position..)
        .and_then(|it| memchr::memchr(b'\\', it))
    {
        position += offset;
        position += match code_unit(bytes, position) {
            Some(0xd800..0xdc00)
                if matches!(code_unit(bytes, position + LENGTH), Some(0xdc00..0xe000)) =>
            {
                2 * LENGTH
            }
            Some(0xd800..0xe000) => {
                repaired.to_mut()[position..][..LENGTH].copy_from_slice(br"\ufffd");
                LENGTH
            }
            _ => 2,
        };
    }
    repaired
}

/// The number in the escape `\uXXXX`, if there is one at `position`.
fn code_unit(bytes: &[u8], position: usize) -> Option<u16> {
    let digits = bytes.get(position..)?.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rewritten(text: &str) -> Option<String> {
        let (value, result) = Json::parse(text.as_bytes());
        result.ok().map(|()| serde_json::to_string(&value).unwrap())
    }

    #[test]
    fn keys_keep_their_order_and_half_an_emoji_is_replaced() {
        assert_eq!(
            rewritten(r#"{"z":1,"a":["\ud83d\ude00\ud83d","\\ud83d\ude00"],"\u007a":-2.5}"#)
                .unwrap(),
            r#"{"z":-2.5,"a":["😀�","\\ud83d�"]}"#
        );
    }

    #[test]
    fn depth_and_the_number_of_values_are_limited() {
        assert_eq!(rewritten(&("[".repeat(9999) + &"]".repeat(9999))), None);
        assert_eq!(rewritten(&format!("[{}0]", "0,".repeat(MOST_VALUES))), None);
    }

    proptest! {
        #![proptest_config(crate::text::seeded(3000))]

        #[test]
        fn it_reads_what_serde_json_reads(
            text in r#"(\{"a":|\{"b":|,"a":|,"\\u0062":|\}|\[|\]|,|1|-2\.5|null|"\\\\"| ){1,9}"#
        ) {
            let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
            prop_assert_eq!(rewritten(&text).as_deref().and_then(value), value(&text));
        }
    }
}
