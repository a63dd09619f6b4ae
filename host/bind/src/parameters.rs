//! A kernel's arguments as the parameters of a function: one for each number and array, and some of them results.

use gpu_executor::abi::shape::{self, Axis, Term};
use gpu_executor::abi::{Image, Leaf};
use gpu_executor_abi::Taking;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{wrong_type, wrong_value};
use crate::kinds::{Any, Kind, Usage};

#[derive(Clone)]
pub struct Parameter {
    /// That of a field follows that of its struct, as in `scale_alpha`.
    pub name: String,
    /// That of its type in Rust.
    type_name: &'static str,
    pub kind: Kind,
    /// How many axes it has declared.
    pub axes: Option<usize>,
    /// Whether a call can leave it out, and get a new one.
    pub is_result: bool,
}

impl Parameter {
    pub fn new(first: &str, fields: &[String], leaf: &Leaf) -> Self {
        let name = Vec::from_iter([first].into_iter().chain(fields.iter().map(String::as_str))).join("_");
        Self {
            name: name.replace("r#", ""),
            type_name: leaf.name,
            kind: Kind::of(leaf),
            axes: None,
            is_result: false,
        }
    }

    /// What the Python side calls its kind.
    pub fn class(&self) -> &'static str {
        match self.kind {
            Kind::Number { class, .. } => class,
            Kind::Choice(_) => "str",
            Kind::Array(array) => match (array.usage, self.is_result) {
                (Usage::Reads, _) => "input",
                (_, false) => "inout",
                (Usage::Writes, true) => "output",
                (Usage::Updates, true) => "zeros",
            },
            Kind::Scratch(_) => "sides",
            Kind::Unknown => "object",
        }
    }

    /// For a number or a choice.
    pub fn convert(&self, value: &Bound<PyAny>) -> PyResult<Any> {
        let Self { name, type_name, .. } = self;
        match self.kind {
            Kind::Number { convert, .. } => {
                convert(value).map_err(|error| about(value.py(), name, type_name, error))
            }
            Kind::Choice(choices) => {
                let given: &str =
                    value.extract().map_err(|error| about(value.py(), name, "string", error))?;
                let is_same =
                    |choice: &&str| choice.replace('_', "").eq_ignore_ascii_case(&given.replace('_', ""));
                match choices
                    .iter()
                    .position(|&choice| choice == given)
                    .or_else(|| choices.iter().position(is_same))
                {
                    Some(number) => Ok(Any::choice(number)),
                    None => wrong_value(format!("`{name}` is {given:?}, and must be one of {choices:?}")),
                }
            }
            _ => wrong_type(format!("`{name}` is a `{type_name}`, which Python cannot pass here")),
        }
    }
}

/// Says which parameter a value does not suit.
pub fn about(py: Python, name: &str, expected: &str, error: PyErr) -> PyErr {
    let text = format!("`{name}` must be a valid {expected}: {}", error.value(py));
    if error.is_instance_of::<PyOverflowError>(py) {
        PyValueError::new_err(text)
    } else {
        PyTypeError::new_err(text)
    }
}

/// The axes that an instance declares for a parameter.
pub fn axes(image: &Image, name: &str) -> Option<&'static [Axis]> {
    image.shapes.iter().find_map(|declared| match declared.kind {
        shape::Kind::Array { axes, .. } if declared.argument.trim_start_matches("r#") == name => Some(axes),
        _ => None,
    })
}

/// `names` are those of the arguments, each with whether it is `#[inout]`.
///
/// An array is a result if the kernel writes all of it without reading it first, and the other arguments give its shape.
pub fn of_kernel(names: &[(&str, bool)], leaves: &[Leaf], image: &Image) -> Vec<Parameter> {
    let parameter = |leaf: &Leaf| {
        let at: usize = leaf.path[0].parse().expect("a kernel's arguments are a tuple");
        let ((first, is_inout), cutting) = (names[at], image.parameters[at].cutting);
        let mut parameter = Parameter::new(first, &leaf.path[1..], leaf);
        parameter.axes = axes(image, &parameter.name).map(<[_]>::len);
        parameter.is_result = matches!(parameter.kind, Kind::Array(array) if array.usage != Usage::Reads)
            && parameter.axes.is_some()
            && !is_inout
            && cutting.is_none_or(|cutting| cutting.taking != Taking::Indexed);
        parameter
    };
    let mut all: Vec<_> = leaves.iter().map(parameter).collect();
    let given = Vec::from_iter(all.iter().filter(|parameter| !parameter.is_result).cloned());
    let lengths = || {
        given.iter().filter_map(|parameter| axes(image, &parameter.name)).flatten().map(|axis| &axis.length)
    };
    let knows = |wanted: &str| {
        given
            .iter()
            .any(|parameter| parameter.name == wanted && matches!(parameter.kind, Kind::Number { .. }))
            || lengths().any(
                |length| matches!(length, Term::Name { name } if name.trim_start_matches("r#") == wanted),
            )
    };
    // With no array there would be nothing to tell the library and the device.
    let has_array = given.iter().any(|parameter| matches!(parameter.kind, Kind::Array(_)));
    for parameter in &mut all {
        let mut own = axes(image, &parameter.name).into_iter().flatten();
        parameter.is_result &= has_array && own.all(|axis| is_known(&axis.length, &knows));
    }
    all
}

fn is_known(term: &Term, knows: &dyn Fn(&str) -> bool) -> bool {
    match term {
        Term::Any => false,
        Term::Name { name } => knows(name.trim_start_matches("r#")),
        Term::Constant { .. } => true,
        Term::Binary { left, right, .. } => is_known(left, knows) && is_known(right, knows),
    }
}

/// A term for the Python side: `None`, a name, a number, or an operator with its two terms.
pub fn term<'py>(py: Python<'py>, written: &Term) -> PyResult<Bound<'py, PyAny>> {
    use pyo3::IntoPyObjectExt;
    match *written {
        Term::Any => Ok(py.None().into_bound(py)),
        Term::Name { name } => name.trim_start_matches("r#").into_bound_py_any(py),
        Term::Constant { value, .. } => value.into_bound_py_any(py),
        Term::Binary { operator, left, right } => {
            (operator, term(py, left)?, term(py, right)?).into_bound_py_any(py)
        }
    }
}
