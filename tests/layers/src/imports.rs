//! Which files of a crate use which. A name counts for the file that defines it, however it has been re-exported.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// For each file, those that it uses, each with a name that it takes from there. Paths start at the crate's `src`.
pub type Imports = BTreeMap<PathBuf, BTreeMap<PathBuf, String>>;

type Name = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: usize,
    defines: BTreeSet<String>,
    /// Under different `cfg`s, one name can stand for several things.
    children: Vec<(String, usize)>,
    /// A glob has the name `*`.
    aliases: Vec<(String, Name)>,
    uses: Vec<Name>,
}

impl Module {
    fn imports(&self, name: &str) -> bool {
        self.aliases.iter().any(|(alias, _)| alias == name || alias == "*")
    }
}

#[derive(Clone, Copy)]
enum Found {
    Module(usize),
    /// Something that this module defines.
    Item(usize),
}

struct Crate<'a> {
    folder: &'a Path,
    modules: Vec<Module>,
}

pub fn of(folder: &Path) -> Imports {
    let mut all = Crate { folder, modules: Vec::new() };
    all.read("lib.rs".into(), 0);
    let mut imports = Imports::new();
    for (at, module) in all.modules.iter().enumerate() {
        let own = imports.entry(module.file.clone()).or_default();
        for name in &module.uses {
            for found in all.resolve(at, name, 0) {
                if let Found::Item(other) = found {
                    own.insert(all.modules[other].file.clone(), name.join("::"));
                }
            }
        }
        own.remove(&module.file);
    }
    imports
}

impl Crate<'_> {
    fn read(&mut self, file: PathBuf, parent: usize) -> usize {
        let text = fs::read_to_string(self.folder.join(&file)).unwrap_or_else(|_| panic!("no {file:?}"));
        let is_root = file.ends_with("mod.rs") || file.ends_with("lib.rs");
        let folder = if is_root { file.with_file_name("") } else { file.with_extension("") };
        self.add(syn::parse_file(&text).expect("it is Rust").items, (file, folder), parent)
    }

    fn add(&mut self, items: Vec<Item>, (file, folder): (PathBuf, PathBuf), parent: usize) -> usize {
        let at = self.modules.len();
        self.modules.push(Module { file: file.clone(), parent, ..Module::default() });
        for item in items {
            match item {
                Item::Mod(inner) if inner.ident == "tests" => {}
                Item::Mod(inner) => {
                    let (name, own) = (inner.ident.to_string(), folder.join(inner.ident.to_string()));
                    let child = match inner.content {
                        Some((_, items)) => self.add(items, (file.clone(), own), at),
                        None if self.folder.join(&own).join("mod.rs").exists() => {
                            self.read(own.join("mod.rs"), at)
                        }
                        None => self.read(own.with_extension("rs"), at),
                    };
                    self.modules[at].children.push((name, child));
                }
                Item::Use(import) => {
                    let (module, mut aliases) = (&mut self.modules[at], Vec::new());
                    flatten(&import.tree, Vec::new(), &mut aliases);
                    if matches!(import.vis, Visibility::Inherited) {
                        module.uses.extend(aliases.iter().map(|(_, name)| name.clone()));
                    }
                    module.aliases.extend(aliases);
                }
                // It is at the root by its name alone.
                Item::Macro(exported)
                    if exported.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export")) =>
                {
                    let name = exported.ident.iter().map(ToString::to_string);
                    self.modules[0].aliases.extend(name.map(|name| (name, Vec::new())));
                }
                other => {
                    self.modules[at].defines.extend(defined(&other).map(ToString::to_string));
                    names(other.into_token_stream(), &mut self.modules[at].uses);
                }
            }
        }
        at
    }

    fn resolve(&self, from: usize, name: &[String], depth: u32) -> Vec<Found> {
        let mut found = vec![Found::Module(from)];
        for (index, segment) in name.iter().enumerate() {
            let step = |found: Found| match (found, segment.as_str()) {
                (Found::Item(_), _) | (_, "self") => vec![found],
                (_, "crate") => vec![Found::Module(0)],
                (_, "gpu_executor") if self.modules[0].defines.contains(segment) => vec![Found::Module(0)],
                (Found::Module(at), "super") => vec![Found::Module(self.modules[at].parent)],
                (Found::Module(at), _) => match self.look_up(at, segment, depth) {
                    // A macro has defined it, unless it comes from another crate.
                    none if none.is_empty() && index > 0 && !self.modules[at].imports(segment) => {
                        vec![Found::Item(at)]
                    }
                    some => some,
                },
            };
            found = found.into_iter().flat_map(step).collect();
        }
        found
    }

    fn look_up(&self, at: usize, name: &str, depth: u32) -> Vec<Found> {
        let Module { defines, children, aliases, .. } = &self.modules[at];
        let mut found = Vec::from_iter(defines.contains(name).then_some(Found::Item(at)));
        found.extend(children.iter().filter(|(own, _)| own == name).map(|&(_, child)| Found::Module(child)));
        // `use name::name` would go on for ever.
        if depth == 8 {
            return found;
        }
        let targets = |alias: &str| -> Vec<_> {
            let named = aliases.iter().filter(|(own, _)| own == alias);
            named.flat_map(|(_, path)| self.resolve(at, path, depth + 1)).collect()
        };
        found.extend(targets(name));
        if found.is_empty() && depth < 4 {
            for glob in targets("*") {
                if let Found::Module(other) = glob {
                    found.extend(self.look_up(other, name, depth + 1));
                }
            }
        }
        // A module and a function can have one name, and a path goes through the first.
        if found.iter().any(|found| matches!(found, Found::Module(_))) {
            found.retain(|found| matches!(found, Found::Module(_)));
        }
        found
    }
}

fn flatten(tree: &UseTree, mut path: Name, aliases: &mut Vec<(String, Name)>) {
    let (last, alias) = match tree {
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            return flatten(&step.tree, path, aliases);
        }
        UseTree::Group(group) => {
            return group.items.iter().for_each(|tree| flatten(tree, path.clone(), aliases));
        }
        UseTree::Glob(_) => return aliases.push(("*".into(), path)),
        UseTree::Name(leaf) => (&leaf.ident, None),
        UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
    };
    path.extend((last != "self").then(|| last.to_string()));
    aliases.push((alias.unwrap_or_else(|| path[path.len() - 1].clone()), path));
}

fn defined(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::ExternCrate(item) => item.rename.as_ref().map(|(_, name)| name),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

/// Every path in some code, the arguments of macros too.
fn names(code: TokenStream, found: &mut Vec<Name>) {
    let mut before = String::new();
    for token in code {
        match token {
            TokenTree::Punct(mark) => {
                before.push(mark.as_char());
                continue;
            }
            TokenTree::Ident(word) => match found.last_mut() {
                Some(name) if before == "::" => name.push(word.to_string()),
                // A method, a field, or what follows `>::`.
                _ if before == "." || before.ends_with("::") => found.push(vec![String::new()]),
                _ => found.push(vec![word.to_string()]),
            },
            TokenTree::Group(group) => names(group.stream(), found),
            TokenTree::Literal(_) => {}
        }
        before.clear();
    }
}
