//! Wrappers that run a command for each of many operands: `xargs`, `find -exec`, `parallel`.

use memchr::memmem;

use super::entry::Each;
use super::options::OwnWords;
use crate::command::shell::value::{Stream, Value};

/// Past these, operands count as computed.
const MOST_OPERANDS: usize = 16;
const LONGEST_TEXT: usize = 1024;

const MARK: &[u8] = b"{}";

impl Each {
    /// The words that stand for an operand, given these options.
    pub fn marks_in(&self, arguments: &OwnWords) -> Vec<Vec<u8>> {
        match arguments.values(&self.replace).last() {
            Some(mark) if !mark.text.is_empty() => vec![mark.text],
            _ if arguments.has(&self.replace) => vec![MARK.to_vec()],
            _ => self.marks.iter().map(<[u8]>::to_vec).collect(),
        }
    }

    /// The commands that `words` turn into. If a shell will read them, operands are quoted.
    pub fn commands(
        &self,
        words: &[Value],
        marks: &[Vec<u8>],
        input: &Stream,
        for_shell: bool,
    ) -> Vec<Vec<Value>> {
        let (template, listed) = words.split_at(
            words
                .iter()
                .position(|word| self.lists.has(&word.text))
                .unwrap_or(words.len()),
        );
        let has_mark = |word: &Value| {
            marks
                .iter()
                .any(|mark| memmem::find(&word.text, mark).is_some())
        };
        let is_marked = template.iter().any(has_mark);
        let is_short = template.iter().map(|word| word.text.len()).sum::<usize>() <= LONGEST_TEXT;
        let one_by_one = is_marked || !self.lists.is_empty();
        let Some(mut operands) = self
            .operands(listed, input, one_by_one)
            .filter(|_| is_short)
        else {
            let unknown = Value {
                sources: input.sources.clone(),
                ..Value::computed(MARK)
            };
            let mut words = template.to_vec();
            for word in words.iter_mut().filter(|word| has_mark(word)) {
                word.append(&unknown.with_text(""));
            }
            words.extend((self.appends && !is_marked && !words.is_empty()).then_some(unknown));
            return vec![words];
        };
        if for_shell && !template.is_empty() {
            for operand in &mut operands {
                operand.text = shlex::bytes::try_quote(&operand.text)
                    .unwrap_or_default()
                    .into_owned();
            }
        }
        match (is_marked, one_by_one) {
            (true, _) => operands
                .iter()
                .map(|operand| filled(template, marks, operand))
                .collect(),
            (false, true) => operands
                .into_iter()
                .map(|operand| [template, &[operand]].concat())
                .collect(),
            (false, false) if template.is_empty() => Vec::new(),
            (false, false) => vec![[template, &operands].concat()],
        }
    }

    /// `None` unless the script spells them out.
    fn operands(&self, listed: &[Value], input: &Stream, by_line: bool) -> Option<Vec<Value>> {
        let operands: Vec<_> = match listed.split_first() {
            // Four colons name files that hold the operands.
            Some((start, _)) if start.text.starts_with(b"::::") => return None,
            Some((_, operands)) => operands
                .iter()
                .filter(|word| !self.lists.has(&word.text))
                .cloned()
                .collect(),
            None => {
                let text = input
                    .text
                    .as_ref()
                    .filter(|text| self.appends && text.text.len() <= LONGEST_TEXT)?;
                let pieces = text
                    .text
                    .split(|byte| matches!(byte, b'\n' | 0) || (!by_line && *byte == b' '));
                pieces
                    .filter(|piece| !piece.is_empty())
                    .map(|piece| text.with_text(piece))
                    .collect()
            }
        };
        let are_few = operands.len() <= MOST_OPERANDS
            && operands.iter().all(|word| word.text.len() <= LONGEST_TEXT);
        are_few.then_some(operands)
    }
}

fn filled(template: &[Value], marks: &[Vec<u8>], operand: &Value) -> Vec<Value> {
    let fill = |word: &Value| {
        let (mut filled, mut rest) = (word.with_text(""), &word.text[..]);
        while let Some((byte, after)) = rest.split_first() {
            if let Some(after) = marks.iter().find_map(|mark| rest.strip_prefix(&mark[..])) {
                filled.append(operand);
                rest = after;
            } else {
                filled.text.push(*byte);
                rest = after;
            }
        }
        filled
    };
    template.iter().map(fill).collect()
}
