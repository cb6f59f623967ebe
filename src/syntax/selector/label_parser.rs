//! The grammar of label selectors.

use std::str::FromStr;

use super::{
    SelectorError, check_length,
    label::{LabelSelector, Requirement, Test},
    syntax,
};

const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        check_length(text.len())?;
        let mut parser = Parser { text, rest: text };
        let mut requirements = Vec::new();
        while !parser.at_end() {
            if !requirements.is_empty() {
                parser.expect(",", "',' or the end")?;
            }
            requirements.push(parser.requirement()?);
        }
        Ok(Self::new(requirements))
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn requirement(&mut self) -> Result<Requirement, SelectorError> {
        let absent = self.take("!");
        let key = self.word();
        if key.is_empty() {
            return Err(self.expected("a label key"));
        }
        let test = if absent {
            Test::Absent
        } else if self.at_end() || self.rest.starts_with(',') {
            Test::Exists
        } else {
            self.test(key)?
        };
        Requirement::new(key, test)
    }

    fn test(&mut self, key: &str) -> Result<Test, SelectorError> {
        if self.take("==") || self.take("=") {
            return Ok(Test::In(vec![self.word().to_owned()]));
        } else if self.take("!=") {
            return Ok(Test::NotIn(vec![self.word().to_owned()]));
        } else if self.take(">") {
            return self.bound(key).map(Test::Above);
        } else if self.take("<") {
            return self.bound(key).map(Test::Below);
        }
        let before = self.rest;
        match self.word() {
            "in" => self.set().map(Test::In),
            "notin" => self.set().map(Test::NotIn),
            _ => {
                self.rest = before;
                Err(self.expected("'=', '!=', 'in', 'notin', '<', '>' or ','"))
            }
        }
    }

    /// Parses the number after `>` or `<`. It must also be a valid label value, so it cannot have a
    /// sign.
    fn bound(&mut self, key: &str) -> Result<i64, SelectorError> {
        let word = self.word();
        let number = word.parse().ok().filter(|_| syntax::is_label_value(word));
        number.ok_or_else(|| {
            let problem = format!(
                "needs a whole number with no sign, not {:?}",
                syntax::excerpt(word)
            );
            SelectorError::requirement(key, problem)
        })
    }

    /// Parses a list of values in brackets. A gap between commas or brackets is the empty value.
    ///
    /// Kubernetes 1.34 refuses `(a,,)`, which 1.37 takes. It is safe to take for both, because a
    /// server only ever gets the canonical `(,a)`.
    fn set(&mut self) -> Result<Vec<String>, SelectorError> {
        self.expect("(", "'('")?;
        let mut values = vec![self.word().to_owned()];
        while self.take(",") {
            values.push(self.word().to_owned());
        }
        self.expect(")", "',' or ')'")?;
        Ok(values)
    }

    /// The run of characters up to the next blank or symbol, which may be empty.
    fn word(&mut self) -> &'a str {
        self.skip_blanks();
        let end = self
            .rest
            .find(|c| BLANKS.contains(&c) || SYMBOLS.contains(&c));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.skip_blanks();
        let rest = self.rest.strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, symbol: &str, expected: &'static str) -> Result<(), SelectorError> {
        if self.take(symbol) {
            Ok(())
        } else {
            Err(self.expected(expected))
        }
    }

    fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches(BLANKS);
    }

    fn expected(&self, what: &'static str) -> SelectorError {
        SelectorError::syntax(self.text, self.text.len() - self.rest.len(), what)
    }
}
