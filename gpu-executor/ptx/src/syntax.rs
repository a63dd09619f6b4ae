//! A module of PTX, and how it is printed.

use std::fmt::{self, Display};
use std::ops::Range;
use std::rc::Rc;

/// What every mark starts with.
pub const MARK: &str = "gpu-executor-";
/// The mark of a user's own instructions, with their place in the source. LLVM's comment ends them.
pub const USER: (&str, &str) = ("user", "end inline asm");

pub struct Module {
    pub target: String,
    pub items: Vec<Item>,
}

#[derive(Clone)]
pub enum Item {
    Variable(Variable),
    Function(Function),
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub declaration: String,
    pub value: Option<String>,
}

#[derive(Clone)]
pub struct Function {
    /// Up to its results, such as `.visible .entry`.
    pub kind: String,
    pub results: Vec<String>,
    pub name: String,
    pub parameters: Vec<String>,
    pub attributes: Vec<String>,
    /// Without its braces. A declaration has none.
    pub body: Option<Vec<Statement>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Open,
    Close,
    Label(String),
    Directive(String),
    /// Its name and its words.
    Mark(String, Vec<String>),
    Instruction(Instruction),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// What follows the `@`.
    pub guard: Option<String>,
    pub opcode: String,
    pub operands: Vec<String>,
    /// The file and line, if a user wrote it.
    pub origin: Option<Rc<str>>,
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%' | '.')
}

/// The names, registers and numbers in a text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_name_char(c)).filter(|word| !word.is_empty())
}

/// The name that a declaration declares.
pub fn declared(declaration: &str) -> Option<&str> {
    words(declaration).find(|word| word.starts_with(|c: char| c != '.' && !c.is_ascii_digit()))
}

impl Module {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.items.iter().filter_map(Item::function)
    }

    pub fn functions_mut(&mut self) -> impl Iterator<Item = &mut Function> {
        self.items.iter_mut().filter_map(|item| match item {
            Item::Function(function) => Some(function),
            Item::Variable(_) => None,
        })
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.functions().flat_map(Function::instructions)
    }

    pub fn uses_maps(&self) -> bool {
        let opcodes =
            ["cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor", "cp.async.bulk.prefetch.tensor"];
        self.instructions().any(|instruction| opcodes.iter().any(|opcode| instruction.is(opcode)))
    }

    /// Adds a variable at its start, unless it has one of that name.
    pub fn declare(&mut self, declaration: &str) {
        let name = declared(declaration).unwrap_or_default().to_string();
        if self.items.iter().all(|item| item.name() != name) {
            self.items
                .insert(0, Item::Variable(Variable { name, declaration: declaration.into(), value: None }));
        }
    }
}

impl Item {
    pub fn name(&self) -> &str {
        match self {
            Self::Variable(Variable { name, .. }) | Self::Function(Function { name, .. }) => name,
        }
    }

    pub fn function(&self) -> Option<&Function> {
        if let Self::Function(function) = self { Some(function) } else { None }
    }
}

impl Function {
    pub fn is_kernel(&self) -> bool {
        self.kind.ends_with(".entry")
    }

    pub fn never_returns(&self) -> bool {
        self.attributes.iter().any(|attribute| attribute == ".noreturn")
    }

    pub fn statements(&self) -> &[Statement] {
        self.body.as_deref().unwrap_or_default()
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.statements().iter().filter_map(Statement::instruction)
    }

    pub fn multiplies(&self) -> bool {
        self.instructions().any(|instruction| instruction.is("wgmma.mma_async"))
    }
}

impl Statement {
    pub fn instruction(&self) -> Option<&Instruction> {
        if let Self::Instruction(instruction) = self { Some(instruction) } else { None }
    }

    /// Whether it is an instruction of this kind.
    pub fn is(&self, opcode: &str) -> bool {
        self.instruction().is_some_and(|instruction| instruction.is(opcode))
    }

    /// Its words, if it is this mark.
    pub fn mark(&self, name: &str) -> Option<&[String]> {
        match self {
            Self::Mark(own, words) if own == name => Some(words),
            _ => None,
        }
    }

    /// All that it may name.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let texts = match self {
            Self::Directive(text) => std::slice::from_ref(text),
            Self::Instruction(instruction) => &instruction.operands,
            _ => &[],
        };
        texts.iter().flat_map(|text| words(text))
    }
}

impl Instruction {
    /// Whether its opcode is this, or this with more modifiers.
    pub fn is(&self, opcode: &str) -> bool {
        self.opcode.strip_prefix(opcode).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', ':']))
    }

    /// Of a call: which operand is the function. Its results come before, and its arguments after.
    pub fn callee(&self) -> Option<usize> {
        self.is("call").then(|| self.operands.iter().position(|operand| !operand.starts_with('(')))?
    }
}

/// For each call, its index and the statements that pass its arguments and results: those in the braces around it.
pub fn calls(body: &[Statement]) -> Vec<(usize, Range<usize>)> {
    let is_edge = |statement: &Statement| matches!(statement, Statement::Open | Statement::Close);
    let calls = (0..body.len()).filter(|&at| body[at].is("call"));
    let scope = |at: usize| {
        let (start, end) = (body[..at].iter().rposition(is_edge)?, at + body[at..].iter().position(is_edge)?);
        let is_own = body[start..end].iter().filter(|statement| statement.is("call")).count() == 1;
        (is_own && body[start] == Statement::Open && body[end] == Statement::Close).then_some(start..end + 1)
    };
    calls.map(|at| (at, scope(at).unwrap_or(at..at + 1))).collect()
}

impl Display for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // rustc asks for the oldest version that has its target, which lacks some of the instructions used.
        writeln!(formatter, ".version 8.4\n.target {}\n.address_size 64\n", self.target)?;
        self.items.iter().try_for_each(|item| match item {
            Item::Variable(Variable { declaration, value: None, .. }) => {
                writeln!(formatter, "{declaration};")
            }
            Item::Variable(Variable { declaration, value: Some(value), .. }) => {
                writeln!(formatter, "{declaration} = {value};")
            }
            Item::Function(function) => function.fmt(formatter),
        })
    }
}

impl Display for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { kind, results, name, parameters, attributes, body } = self;
        let results = if results.is_empty() { String::new() } else { format!(" ({})", results.join(", ")) };
        writeln!(formatter, "{kind}{results} {name}({})", parameters.join(", "))?;
        attributes.iter().try_for_each(|attribute| writeln!(formatter, "{attribute}"))?;
        let Some(body) = body else { return formatter.write_str(";\n") };
        formatter.write_str("{\n")?;
        body.iter().try_for_each(|statement| statement.fmt(formatter))?;
        formatter.write_str("}\n\n")
    }
}

impl Display for Statement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Open => formatter.write_str("\t{\n"),
            Self::Close => formatter.write_str("\t}\n"),
            Self::Label(name) => writeln!(formatter, "{name}:"),
            Self::Directive(text) => writeln!(formatter, "\t{text};"),
            Self::Mark(name, words) => writeln!(formatter, "\t// {MARK}{name} {}", words.join(" ")),
            Self::Instruction(instruction) => match &instruction.origin {
                None => writeln!(formatter, "\t{instruction};"),
                Some(origin) => {
                    writeln!(formatter, "\t// {MARK}{} {origin}\n\t{instruction};\n\t// {}", USER.0, USER.1)
                }
            },
        }
    }
}

impl Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.guard.iter().try_for_each(|guard| write!(formatter, "@{guard} "))?;
        formatter.write_str(&self.opcode)?;
        for (index, operand) in self.operands.iter().enumerate() {
            formatter.write_str(if index == 0 { " " } else { ", " })?;
            formatter.write_str(operand)?;
        }
        Ok(())
    }
}
