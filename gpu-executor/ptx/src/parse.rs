//! Reads PTX. It goes by the language's own punctuation, and not by how a compiler lays that out.

use std::rc::Rc;

use crate::error::{Error, Result};
use crate::syntax::{
    Function, Instruction, Item, MARK, Module, Statement, USER, Variable, declared, is_name_char, words,
};

/// The mark for LLVM's comment that a register has no value from here on.
pub const UNDEFINED: &str = "undefined";

pub fn module(ptx: &str) -> Result<Module> {
    let (mut parser, mut module) = (Parser::new(ptx), Module { target: String::new(), items: Vec::new() });
    while parser.skip_comments() {
        match words(parser.rest).next() {
            Some(".version" | ".address_size") => _ = parser.line(),
            Some(".target") => module.target = parser.line()[".target".len()..].trim().into(),
            _ => module.items.push(parser.item()?),
        }
    }
    Ok(module)
}

/// The statements of a text that a pass has written. Its braces need not match.
pub fn code(text: &str) -> Vec<Statement> {
    let mut parser = Parser::new(text);
    std::iter::from_fn(|| parser.statement().expect("the passes write valid PTX")).collect()
}

/// The parts between the commas that lie outside all brackets.
pub fn list(text: &str) -> Vec<String> {
    let mut depth = 0;
    let parts = text.split(|c| {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).map(String::from).collect()
}

/// `(results) name (parameters) attributes`, of which only the name must be there.
pub fn signature(kind: &str, text: &str) -> Option<Function> {
    let bracketed = |text: &mut &str| match text.trim_start().strip_prefix('(') {
        Some(inside) => inside.split_once(')').map(|(inside, after)| (list(inside), *text = after).0),
        None => Some(Vec::new()),
    };
    let mut rest = text;
    let results = bracketed(&mut rest)?;
    let name = words(rest).next()?;
    rest = rest.trim_start().strip_prefix(name)?;
    let parameters = bracketed(&mut rest)?;
    let attributes = rest.split('.').skip(1).map(|attribute| format!(".{}", attribute.trim())).collect();
    Some(Function { kind: kind.into(), results, name: name.into(), parameters, attributes, body: None })
}

struct Parser<'a> {
    rest: &'a str,
    /// Set among a user's own instructions.
    origin: Option<Rc<str>>,
}

impl<'a> Parser<'a> {
    fn new(rest: &'a str) -> Self {
        Self { rest, origin: None }
    }

    fn item(&mut self) -> Result<Item> {
        let (start, (head, end)) = (self.rest, self.until(b";={")?);
        let unknown = || Error::unknown(start.lines().next().unwrap_or_default());
        let Some(kind) = words(&head).find(|word| matches!(*word, ".entry" | ".func")) else {
            if end == b'{' || !words(&head).any(|word| matches!(word, ".global" | ".const" | ".shared")) {
                return Err(unknown());
            }
            let value = if end == b'=' { Some(self.until(b";")?.0) } else { None };
            let name = declared(&head).ok_or_else(unknown)?.into();
            return Ok(Item::Variable(Variable { name, declaration: head, value }));
        };
        let (kind, rest) = head.split_at(head.find(kind).unwrap_or(0) + kind.len());
        let mut function = signature(kind, rest).filter(|_| end != b'=').ok_or_else(unknown)?;
        if end == b'{' {
            let (body, mut depth) = (function.body.insert(Vec::new()), 0);
            loop {
                let statement = self.statement()?.ok_or_else(unknown)?;
                match statement {
                    Statement::Close if depth == 0 => break,
                    Statement::Close => depth -= 1,
                    Statement::Open => depth += 1,
                    _ => {}
                }
                body.push(statement);
            }
        }
        Ok(Item::Function(function))
    }

    /// `None` at the end of the text.
    fn statement(&mut self) -> Result<Option<Statement>> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let Some(comment) = self.comment() else { break };
            let (name, rest) = comment.split_once(' ').unwrap_or((comment, ""));
            match name.strip_prefix(MARK) {
                // ptxas takes nothing but ASCII, even in a comment.
                Some(name) if name == USER.0 => {
                    self.origin = Some(rest.replace(|c: char| !c.is_ascii(), "?").into())
                }
                Some(name) => {
                    return Ok(Some(Statement::Mark(
                        name.into(),
                        rest.split_whitespace().map(String::from).collect(),
                    )));
                }
                None if name == "implicit-def:" => {
                    return Ok(Some(Statement::Mark(UNDEFINED.into(), vec![rest.into()])));
                }
                None if comment == USER.1 => self.origin = None,
                None => {}
            }
        }
        let Some(first) = self.rest.bytes().next() else { return Ok(None) };
        if matches!(first, b'{' | b'}') {
            self.rest = &self.rest[1..];
            return Ok(Some(if first == b'{' { Statement::Open } else { Statement::Close }));
        }
        let (word, after) =
            self.rest.split_at(self.rest.find(|c| !is_name_char(c)).unwrap_or(self.rest.len()));
        if let Some(rest) = after.trim_ascii_start().strip_prefix(':').filter(|rest| !rest.starts_with(':')) {
            self.rest = rest;
            return Ok(Some(Statement::Label(word.into())));
        }
        // It is the only directive in a function that has no semicolon, and no pass could keep it true.
        if word == ".loc" {
            return Err(Error::unknown(self.line()));
        }
        let text = self.until(b";")?.0;
        match first {
            b';' => self.statement(),
            b'.' => Ok(Some(Statement::Directive(text))),
            _ => self.instruction(&text).map(Statement::Instruction).map(Some),
        }
    }

    fn instruction(&self, text: &str) -> Result<Instruction> {
        let guarded = text.strip_prefix('@').and_then(|text| text.split_once(char::is_whitespace));
        let (guard, rest) =
            guarded.map_or((None, text), |(guard, rest)| (Some(guard.into()), rest.trim_start()));
        let is_opcode = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | ':');
        let (opcode, operands) = rest.split_at(rest.find(|c| !is_opcode(c)).unwrap_or(rest.len()));
        match &self.origin {
            _ if opcode.starts_with(|c: char| c.is_ascii_lowercase()) => Ok(Instruction {
                guard,
                opcode: opcode.into(),
                operands: list(operands),
                origin: self.origin.clone(),
            }),
            Some(origin) => Err(Error(format!("{origin}: `{text}` is no instruction"))),
            None => Err(Error::unknown(text)),
        }
    }

    /// The text before the first of these bytes, without its comments, and that byte.
    fn until(&mut self, ends: &[u8]) -> Result<(String, u8)> {
        let (start, mut text) = (self.rest, String::new());
        loop {
            let Some(at) = self.rest.bytes().position(|byte| byte == b'/' || ends.contains(&byte)) else {
                return Err(Error::unknown(format!(
                    "`{}` has no end",
                    start.lines().next().unwrap_or_default()
                )));
            };
            text += &self.rest[..at];
            self.rest = &self.rest[at..];
            if self.comment().is_some() {
                text.push(' ');
                continue;
            }
            let byte = self.rest.as_bytes()[0];
            self.rest = &self.rest[1..];
            if byte != b'/' {
                text.truncate(text.trim_end().len());
                return Ok((text, byte));
            }
            text.push('/');
        }
    }

    /// Takes the comment that it is at, if any.
    fn comment(&mut self) -> Option<&'a str> {
        if let Some((comment, rest)) = self.rest.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
            self.rest = rest;
            return Some(comment.trim());
        }
        self.rest.starts_with("//").then(|| self.line()[2..].trim())
    }

    /// Tells whether anything is left.
    fn skip_comments(&mut self) -> bool {
        self.rest = self.rest.trim_ascii_start();
        while self.comment().is_some() {
            self.rest = self.rest.trim_ascii_start();
        }
        !self.rest.is_empty()
    }

    fn line(&mut self) -> &'a str {
        let line;
        (line, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
        line
    }
}
