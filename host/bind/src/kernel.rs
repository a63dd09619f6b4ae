//! A kernel as the Python side sees it: what it takes, and the way to run it.

use gpu_executor::abi::shape::{Axis, Term};
use gpu_host::{DeviceOp, LaunchConfig};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::call::{Call, Library};
use crate::definition::Definition;
use crate::error::{raise, wrong_type, wrong_value};
use crate::family::{Family, Instances, Runner};
use crate::kinds::{Any, Kind, Usage};
use crate::parameters::{self, Parameter, about};
use crate::resident::{Resident, Settings};

#[pyclass(frozen)]
pub struct Kernel {
    #[pyo3(get)]
    name: &'static str,
    #[pyo3(get)]
    docs: Vec<&'static str>,
    /// Each with its parameters, which differ only in their types.
    families: Vec<(Box<dyn Family>, Vec<Parameter>)>,
    /// Pairs of arrays whose first axes have one name, each with the number of its further axes.
    alike: Vec<[(usize, usize); 2]>,
}

/// For each parameter of an instance, the type of its elements and the length and bound of each axis.
type Described<'py> = Vec<(Option<String>, Option<Vec<[Bound<'py, PyAny>; 2]>>)>;

impl Kernel {
    pub fn new(&Definition { name, docs, parameters: names, instances }: &Definition) -> Self {
        let mut all = Instances::default();
        instances(&mut all);
        let with_parameters = |family: Box<dyn Family>| {
            let mut own = parameters::of_kernel(names, family.leaves(), &family.images()[0]);
            if matches!(family.runner(), Runner::Resident(_)) {
                own.iter_mut().for_each(|parameter| parameter.is_result = false);
            }
            (family, own)
        };
        let families: Vec<_> = all.0.into_iter().map(with_parameters).collect();
        let image = families[0].0.images()[0];
        let first_axes =
            families[0].1.iter().enumerate().filter_map(|(at, parameter)| {
                match parameters::axes(&image, &parameter.name)? {
                    [Axis { length: Term::Name { name }, .. }, further @ ..] => {
                        Some((*name, (at, further.len())))
                    }
                    _ => None,
                }
            });
        let first_axes: Vec<_> = first_axes.collect();
        let pairs = first_axes
            .iter()
            .enumerate()
            .flat_map(|(at, later)| first_axes[..at].iter().map(move |earlier| (later, earlier)));
        let alike = pairs
            .filter(|(later, earlier)| later.0 == earlier.0)
            .map(|(later, earlier)| [later.1, earlier.1])
            .collect();
        Self { name, docs: docs.to_vec(), families, alike }
    }

    fn parameters(&self) -> &[Parameter] {
        &self.families[0].1
    }

    /// The value of each parameter, with its array if it is one.
    fn gather<'a>(
        &'a self,
        library: &Library<'a>,
        given: &mut impl Iterator<Item = Bound<'a, PyAny>>,
        results: &mut impl Iterator<Item = Bound<'a, PyAny>>,
    ) -> PyResult<Vec<(Bound<'a, PyAny>, Option<Array<'a>>)>> {
        let mut values = Vec::with_capacity(self.parameters().len());
        for Parameter { name, kind, is_result, .. } in self.parameters() {
            let Some(value) = (if *is_result { results.next() } else { given.next() }) else {
                return wrong_type(format!("`{name}` is missing"));
            };
            let array = match kind {
                Kind::Array(kind) if kind.usage == Usage::Reads => Some(library.reads(name, &value)?),
                Kind::Array(_) => Some(library.writes(name, &value)?),
                _ => None,
            };
            values.push((value, array));
        }
        for pair in &self.alike {
            let [Some((later, own)), Some((earlier, theirs))] = pair.map(|(at, further)| {
                let array = values[at].1.as_ref()?;
                Some((array.name, &array.shape[..array.shape.len().saturating_sub(further)]))
            }) else {
                continue;
            };
            if own.len() > 1 && theirs.len() > 1 && own != theirs {
                return wrong_value(format!(
                    "`{later}` starts with the axes {own:?}, but `{earlier}` with {theirs:?}"
                ));
            }
        }
        Ok(values)
    }

    /// The first family that takes these types. If there is none, the error is about the array that the nearest ones refuse.
    fn pick(&self, values: &[(Bound<PyAny>, Option<Array>)]) -> PyResult<&(Box<dyn Family>, Vec<Parameter>)> {
        let refused = |own: &[Parameter]| {
            own.iter().zip(values).enumerate().find_map(|(at, (parameter, (_, array)))| {
                match (parameter.kind, array) {
                    (Kind::Array(kind), Some(array)) if kind.dtype != array.dtype => {
                        Some((at, kind.dtype, array.dtype))
                    }
                    _ => None,
                }
            })
        };
        if let Some(family) = self.families.iter().find(|(_, own)| refused(own).is_none()) {
            return Ok(family);
        }
        let refusals: Vec<_> = self.families.iter().filter_map(|(_, own)| refused(own)).collect();
        let &(at, _, found) =
            refusals.iter().max_by_key(|refusal| refusal.0).expect("a kernel has an instance");
        let mut taken: Vec<_> =
            refusals.iter().filter(|refusal| refusal.0 == at).map(|refusal| refusal.1.to_string()).collect();
        taken.sort();
        taken.dedup();
        let beside = if refusals.iter().all(|refusal| refusal.0 == at) {
            ""
        } else {
            " beside the arguments before it"
        };
        wrong_type(format!(
            "`{}` is {found}, and `{}` takes {}{beside}",
            self.parameters()[at].name,
            self.name,
            taken.join(" or ")
        ))
    }

    /// Scratch memory is made by the operation, on its stream.
    fn arguments(
        call: &Call,
        own: &[Parameter],
        values: &[(Bound<PyAny>, Option<Array>)],
    ) -> PyResult<DeviceOp<'static, Vec<Any>>> {
        let (mut ready, mut scratch) = (Vec::with_capacity(own.len()), Vec::new());
        for (at, (parameter, (value, array))) in own.iter().zip(values).enumerate() {
            match (parameter.kind, array) {
                (Kind::Array(kind), Some(array)) => ready.push((kind.convert)(call, array, parameter.axes)?),
                (Kind::Scratch(make), _) => {
                    let [columns, rows] = sides::<2>(&parameter.name, value, true)?.map(|side| side as usize);
                    scratch.push((at, make(&call.device, (rows, columns))));
                }
                _ => ready.push(parameter.convert(value)?),
            }
        }
        Ok(scratch.into_iter().fold(gpu_host::value(ready), |earlier, (at, make)| {
            earlier.and_then(move |mut all| {
                make.map(move |made| {
                    all.insert(at, made);
                    all
                })
            })
        }))
    }

    /// A thread for each element of the largest `DisjointSlice`.
    fn threads(&self, own: &[Parameter], values: &[(Bound<PyAny>, Option<Array>)]) -> PyResult<LaunchConfig> {
        let slices = own.iter().zip(values).filter_map(|(parameter, (_, array))| match parameter.kind {
            Kind::Array(kind) => kind.thread_axes.zip(array.as_ref()),
            _ => None,
        });
        Ok(match slices.max_by_key(|(_, array)| array.count()) {
            Some((2, array @ Array { shape, .. })) if let Some(&columns @ 1..) = shape.last() => {
                LaunchConfig::for_matrix((array.count() / columns) as u32, columns as u32)
            }
            Some((_, array)) => LaunchConfig::for_num_elems(array.count() as u32),
            None => {
                return wrong_type(format!(
                    "`{}` writes no `DisjointSlice`, so it needs `grid` and `block`",
                    self.name
                ));
            }
        })
    }
}

/// Up to `N` numbers, and ones for the rest.
fn sides<const N: usize>(name: &str, value: &Bound<PyAny>, is_reversed: bool) -> PyResult<[u32; N]> {
    let mut given: Vec<u32> = value.extract().map_err(|error| about(value.py(), name, "size", error))?;
    if !(1..=N).contains(&given.len()) {
        return wrong_value(format!("`{name}` has {} sides, and can have 1 to {N}", given.len()));
    }
    if is_reversed {
        given.reverse();
    }
    Ok(std::array::from_fn(|at| given.get(at).copied().unwrap_or(1)))
}

#[pymethods]
impl Kernel {
    #[getter]
    fn mode(&self) -> &'static str {
        match self.families[0].0.runner() {
            Runner::Roles(_) => "roles",
            Runner::Plain(_) => "plain",
            Runner::Resident(_) => "resident",
        }
    }

    /// The name and the kind of each parameter.
    fn signature(&self) -> Vec<(&str, &'static str)> {
        self.parameters().iter().map(|parameter| (&*parameter.name, parameter.class())).collect()
    }

    fn instances<'py>(&self, py: Python<'py>) -> PyResult<Vec<Described<'py>>> {
        let axis =
            |axis: &Axis| Ok([parameters::term(py, &axis.length)?, parameters::term(py, &axis.bound)?]);
        let describe = |image, parameter: &Parameter| {
            let dtype =
                if let Kind::Array(kind) = parameter.kind { Some(kind.dtype.to_string()) } else { None };
            let axes = parameters::axes(&image, &parameter.name)
                .map(|axes| axes.iter().map(axis).collect::<PyResult<_>>());
            Ok((dtype, axes.transpose()?))
        };
        let instances = self
            .families
            .iter()
            .flat_map(|(family, own)| family.images().into_iter().map(move |image| (image, own)));
        instances
            .map(|(image, own)| own.iter().map(|parameter| describe(image, parameter)).collect())
            .collect()
    }

    /// `given` may end with a grid, and for a plain kernel a block.
    fn launch<'a>(
        &'a self,
        py: Python<'a>,
        library: Library<'a>,
        given: Bound<'a, PyTuple>,
        results: Bound<'a, PyTuple>,
    ) -> PyResult<()> {
        let mut given = given.into_iter();
        let values = self.gather(&library, &mut given, &mut results.into_iter())?;
        let (family, own) = self.pick(&values)?;
        let call =
            Call::new(&library, &Vec::from_iter(values.iter().filter_map(|(_, array)| array.as_ref())))?;
        let (arguments, device) = (Self::arguments(&call, own, &values)?, &call.device);
        let failed = |error| DeviceOp::from(Err(error));
        let operation = match family.runner() {
            Runner::Roles(launcher) => {
                let blocks = given
                    .next()
                    .map(|grid| sides::<1>("grid", &grid, false))
                    .transpose()?
                    .map(|[blocks]| blocks);
                arguments.and_then(move |arguments| {
                    launcher.launch(device, blocks, arguments).unwrap_or_else(failed)
                })
            }
            Runner::Plain(launcher) => {
                let grid = match given.next().zip(given.next()) {
                    Some((grid, block)) => LaunchConfig {
                        grid_dim: sides::<3>("grid", &grid, false)?.into(),
                        block_dim: sides::<3>("block", &block, false)?.into(),
                    },
                    None => self.threads(own, &values)?,
                };
                arguments.and_then(move |arguments| {
                    launcher.launch(device, grid, arguments).unwrap_or_else(failed)
                })
            }
            Runner::Resident(_) => return wrong_type(format!("`{}` is resident", self.name)),
        };
        call.run(py, operation)
    }

    /// For a resident kernel, all of whose arguments are given.
    fn start<'a>(
        &'a self,
        py: Python<'a>,
        library: Library<'a>,
        given: Bound<'a, PyTuple>,
        settings: Settings,
    ) -> PyResult<Resident> {
        let values = self.gather(&library, &mut given.into_iter(), &mut std::iter::empty())?;
        let (family, own) = self.pick(&values)?;
        let Runner::Resident(starter) = family.runner() else {
            return wrong_type(format!("`{}` is not resident", self.name));
        };
        let call = Call::with(
            &library,
            &Vec::from_iter(values.iter().filter_map(|(_, array)| array.as_ref())),
            true,
        )?;
        let (arguments, serving) = (Self::arguments(&call, own, &values)?, settings.serving()?);
        let start = async {
            starter.start(&call.device, call.follow().and_then(|()| arguments).await?, serving).await
        };
        let server = crate::wait::wait(py, start)?.map_err(raise)?;
        Ok(Resident::new(call.device.clone(), server, starter))
    }
}
