//! An output never takes the place of another file.

use std::os::unix::fs::symlink;

use gpu_models::{Array, OutputFile};

use crate::{Scratch, refused};

#[test]
fn a_file_is_known_under_any_spelling_or_link() {
    let scratch = Scratch::new();
    let (there, at) = (scratch.file("x.csv", "1"), |name: &str| scratch.0.path().join(name));
    std::fs::create_dir(at("sub")).unwrap();
    std::fs::hard_link(&there, at("hard.csv")).unwrap();
    for (target, link) in
        [("x.csv", "soft.csv"), (".", "here"), ("new.csv", "dangling.csv"), ("loop.csv", "loop.csv")]
    {
        symlink(target, at(link)).unwrap();
    }
    let groups = [
        &["x.csv", "./x.csv", "sub/../x.csv", "hard.csv", "soft.csv", "here/x.csv"][..],
        &["new.csv", "sub/../new.csv", "dangling.csv", "here/new.csv"],
        &["sub/x.csv"],
        &["loop.csv"],
    ];
    let all =
        || groups.iter().enumerate().flat_map(|(group, names)| names.iter().map(move |name| (group, name)));
    for ((group, name), (other_group, other)) in all().flat_map(|one| all().map(move |other| (one, other))) {
        let checked = OutputFile::check_apart(&at(name), [at(other)]);
        assert_eq!(checked.is_err(), group == other_group, "{name} and {other}");
    }
    OutputFile::check_apart("/dev/null".as_ref(), ["/dev/null"]).unwrap();

    let rows = Array::from_fn(1, 1, |_, _| 2.0);
    rows.save(at("dangling.csv")).unwrap();
    assert_eq!(std::fs::read_to_string(at("new.csv")).unwrap(), "2.0\n");
    refused(rows.save(at("loop.csv")), "cannot write it");
}
