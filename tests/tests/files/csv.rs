//! One table in many spellings, and tables that must be refused.

use gpu_models::{Array, CsvOptions, Decimal};

use crate::{Scratch, read, refused};

const TABLE: [f32; 9] = [1.5, -2.0, 1234.5, 0.0, 0.25, 6.0, 7.0, 8.0, 0.001];

#[test]
fn every_spelling_gives_the_same_values() {
    let plain = "1.5,-2,1234.5\n0,0.25,6\n7,8,1e-3\n";
    let utf16 = [0xfeff]
        .into_iter()
        .chain(plain.replace(',', "\t").encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        plain.into(),
        plain.trim_end().into(),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace('\n', ",,\n\n,,,,\n"),
        plain.replace(',', " ,\t"),
        plain.replace(',', "   "),
        plain.replace(',', "|"),
        plain.replace(',', ";"),
        plain.replace(',', ";").replace('.', ","),
        plain.replace(',', "\t").replace('.', ","),
        plain.replace("-2", "\u{2212}2"),
        plain.replace("1234.5", "\"1,234.5\""),
        format!("\u{feff}{plain}\x1a"),
        format!("a,b,c\n{plain}"),
        format!("# a,b,c\n{plain}# the end\n"),
        format!("# a b c\n{}", plain.replace(',', " ")),
        format!("{}{plain}", "# A long, long preamble\n".repeat(300)),
        format!("K,Na,Ca\n{plain},,\n,,\n"),
        format!("Title\n{}", plain.replace('\n', "\n,,\n")),
        ",a,b,c\n# 1,1.5,-2,1234.5\n# 2,0,0.25,6\n# a comment\n# 3,7,8,1e-3\n".into(),
        format!("2024 results\n\n{plain}"),
        format!("Samples,,\nYear,2024,\n,,\n\"mass, kg\",\"two\nlines\",c\n{plain}"),
        format!("Monday, Tuesday, Friday\n\na,b,c\n{plain}"),
        "sep=;\r\nx;y;z\r\n1,5;-2;1.234,5\r\n;;\r\n0;0,25;6\r\n7;8;1E-03\r\n".into(),
        "1,5;-2;1 234,5\n0;,25;+6\n7;8,;0,001\n".into(),
        "\"1,5\",\"-2\",\"1234,5\"\n0, \"0.25\",6\n7,8,\"0,001\"\n".replace(" \"0.25", "\"0,25"),
        ",a,b,c\n0,1.5,-2,1234.5\n1,0,0.25,6\n2,7,8,1e-3\n".into(),
        ",0,1,2\n0,1.5,-2,1234.5\n1,0,0.25,6\n2,7,8,1e-3\n".into(),
        ",,,\n,1.5,-2,1234.5\n,0,0.25,6\n,7,8,1e-3\n".into(),
    ];
    let latin = [b"Gr\xf6\xdfe,b,c\n", plain.as_bytes()].concat();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin]) {
        let values = read(&bytes, 3, CsvOptions::new()).map_err(|error| error.to_string());
        assert_eq!(values, Ok(TABLE.to_vec()), "{:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_bad_cell_is_named_by_its_row_and_column() {
    for (text, words) in [
        ("1,,3\n4,5,6\n", "row 1, column 2 is empty"),
        (",2,3\n4,5,6\n", "row 1, column 1 is empty"),
        ("1,2,\n4,5,6\n", "row 1, column 3 is empty"),
        ("a,b,c\r\n\r\n1,2,3\r\n4,5\r\n", "row 4, column 3 is empty"),
        ("x,2,3\n4,5,6\n", "row 1, column 1 holds `x`, which is not a number"),
        ("x,2\n4,5,6\n", "row 1, column 1 holds `x`"),
        ("NA,NA,NA\n4,5,6\n", "row 1, column 1 holds `NA`"),
        ("(1.5),(2),(3)\n4,5,6\n", "row 1, column 1 holds `(1.5)`"),
        ("5%,6%,7%\n", "row 1, column 1 holds `5%`"),
        ("a,b,c\nd,e,f\n1,2,3\n", "row 2, column 1 holds `d`"),
        ("a,b,c\noops\n1,2,3\n", "row 2, column 1 holds `oops`"),
        ("1.5,2,3\nTotal,2,3", "row 2, column 1 holds `Total`"),
        ("1:2:3\n4:5:6\n", "row 1, column 1 holds `1:2:3`"),
        ("just some words\nand more\n", "row 2, column 1"),
        ("1,2,3,4\n", "row 1 has 4 columns, but the model's first layer takes 3"),
        ("id,a,b,c\n1,2,3,\n", "names 4 columns"),
        (",a,b\n0,2,3\n", "names 2 columns"),
        (",1,2,3\n4,5,6,7\n", "row 2, column 1 has a value"),
        ("1,2,3\n4,5,\"6\n", "never closed"),
        ("1,5;2;3\n4;5.5;6\n", "row 2, column 2 holds `5.5`, but this file's decimal mark is the comma"),
        ("1.5,2,3\n# 4,5,6\n", "row 2, column 1 holds `# 4`"),
        ("1.5,2,3\n# a,\"b\n4,5,6\n7,8,9\"\n", "column 1 holds `# a`"),
        ("#N/A,#N/A,#N/A\n4,5,6\n", "row 1, column 1 holds `#N/A`"),
        ("1.5,2,3\r4,5,6\r\r7,8\r", "row 4, column 3 is empty"),
        ("1,2,3\0", "neither a .npy file nor text"),
    ] {
        refused(read(text, 3, CsvOptions::new()), words);
    }
}

#[test]
fn what_can_be_read_in_two_ways_takes_an_option() {
    let with = |header, decimal| {
        let mut options = CsvOptions::new();
        (options.header, options.decimal) = (header, decimal);
        options
    };
    let (mut two, mut gaps) = (with(Some(true), None), CsvOptions::new());
    (two.subheaders, gaps.skips_empty_rows) = (1, true);
    for (text, columns, words, options, values) in [
        ("0,1,2\n3,4,5\n", 3, "--header", with(Some(true), None), &[3.0, 4.0, 5.0][..]),
        ("0,1,2\n3,4,5\n", 3, "--header", with(Some(false), None), &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]),
        ("0,1\n5,7\n", 2, "--header", with(Some(true), None), &[5.0, 7.0]),
        ("1,2,3\n1.5,2.5,3.5\n", 3, "--header", with(Some(true), None), &[1.5, 2.5, 3.5]),
        ("2,0,1\n1.5,2.5,3.5\n", 3, "--header", with(Some(true), None), &[1.5, 2.5, 3.5]),
        ("Sales\n2024,2023,2021\n1.5,2,3\n", 3, "--header", with(Some(true), None), &[1.5, 2.0, 3.0]),
        ("2019,2020,2021\n5,3,8\n", 3, "--header", with(Some(true), None), &[5.0, 3.0, 8.0]),
        (",1,2\n0,1.5,2.5\n", 2, "--header", with(Some(true), None), &[1.5, 2.5]),
        (",1,2\n0,7,5\n", 2, "--header", with(Some(true), None), &[7.0, 5.0]),
        ("0\n7\n5\n", 1, "--header", with(Some(true), None), &[7.0, 5.0]),
        ("x\n0\n1.5\n", 1, "--header", with(Some(true), None), &[0.0, 1.5]),
        ("x\n0\n1.5\n", 1, "--header 2", two, &[1.5]),
        ("a,b\nkg,m\n1,2\n", 2, "--header 2", two, &[1.0, 2.0]),
        ("a,2\n1,2\n", 2, "--header", with(Some(true), None), &[1.0, 2.0]),
        ("x\r\n1.5\r\n\r\n2.5\r\n", 1, "row 3 is empty", gaps, &[1.5, 2.5]),
        ("x\n\n2.5\n", 1, "row 2 is empty", gaps, &[2.5]),
        ("1.5\n\"\"\n2.5\n", 1, "--skip-empty-rows", gaps, &[1.5, 2.5]),
        ("a,b\n1.5,2\n,\n3,4\n", 2, "row 3 is empty", gaps, &[1.5, 2.0, 3.0, 4.0]),
        (",\n3,4\n", 2, "row 1 is empty", gaps, &[3.0, 4.0]),
        ("1 234,5\n", 1, "--decimal", with(None, Some(Decimal::Comma)), &[1234.5]),
        ("400nm,410nm\n3,4\n", 2, "`400nm`", with(Some(true), None), &[3.0, 4.0]),
        ("1,250\t2\n", 2, "--decimal", with(None, Some(Decimal::Point)), &[1250.0, 2.0]),
        ("1,250\t2\n", 2, "--decimal", with(None, Some(Decimal::Comma)), &[1.25, 2.0]),
        ("1.250;2,5\n", 2, "--decimal", with(None, Some(Decimal::Comma)), &[1250.0, 2.5]),
        ("1,5\n2,5\n", 1, "--decimal", with(None, Some(Decimal::Comma)), &[1.5, 2.5]),
    ] {
        refused(read(text, columns, CsvOptions::new()), words);
        assert_eq!(read(text, columns, options).unwrap(), values, "{text:?}");
    }
}

#[test]
fn an_index_is_no_input_of_a_narrow_model() {
    refused(read(",a\n0,1.5\n1,2.5\n", 2, CsvOptions::new()), "names 1 columns");
}

#[test]
fn whole_numbers_like_those_below_them_are_samples() {
    for (text, rows) in
        [("1,2,3\n", 1), ("1,2,3\n4,5,6\n", 2), ("5,3,9\n1.5,2,3\n", 2), ("a,b,c\n0,1,2\n3,4,5\n", 2)]
    {
        assert_eq!(read(text, 3, CsvOptions::new()).unwrap().len(), rows * 3, "{text:?}");
    }
}

#[test]
fn what_is_skipped_is_told() {
    let scratch = Scratch::new();
    let path = scratch.file("x", "Title\n,a,b\n0,1,2\n\n,,\n2,3,4\n");
    let mut reader = gpu_models::Reader::open(path, 2, CsvOptions::new()).unwrap();
    assert_eq!(reader.read(9).unwrap().map(|rows| rows.rows()), Some(2));
    assert_eq!(
        reader.skipped(),
        ["the title in row 1", "the header in row 2", "the index, which has no name"]
    );
}

#[test]
fn no_rows_are_no_error() {
    for text in ["", "\n\n", "\u{feff}a,b,c\r\n", "A title\na;b;c\n;;\n"] {
        assert_eq!(read(text, 3, CsvOptions::new()).unwrap(), [0f32; 0], "{text:?}");
    }
}

#[test]
fn an_error_far_down_has_its_row() {
    refused(read("1.5,2,3\r\n".repeat(20_000) + "1,2,x\r\n", 3, CsvOptions::new()), "row 20001, column 3");
}

#[test]
fn what_is_written_reads_back_bit_for_bit() {
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, 1.234, 1e-45];
    let array = Array::from_fn(200, 6, |row, column| {
        if row == 0 { special[column] } else { f32::from_bits(rng.u32(..0x7f80_0000)) }
    });
    for name in ["y.csv", "y.TSV", "y.npy"] {
        let path = scratch.file(name, "what was there");
        array.save(&path).unwrap();
        assert_eq!(
            crate::bytes(Array::load(&path).unwrap().values()),
            crate::bytes(array.values()),
            "{name}"
        );
    }
}

#[test]
fn an_empty_sample_or_an_index_is_not_passed_over() {
    for (text, columns, words) in [
        ("a,b\n1.5,2\n3.5,4\n,\n", 2, "row 4 is empty"),
        ("a\n1.5\n\"\"\n", 1, "row 3 is empty"),
        ("# by me\na,b\n1.5,2\n,\n3.5,4\n", 2, "row 4 is empty"),
        ("\"V1\" \"V2\"\n\"1\" 0.5 1.5\n\"2\" 2.5 3.5\n", 3, "names 2 columns"),
        ("\"V1\" \"V2\"\n\"1\" 0.5 1.5\n\"2\" 2.5 3.5\n", 2, "An index is left out only if"),
        ("Unnamed: 0,a,b\n0,1.5,2\n1,3,4\n", 3, "names 2 columns"),
    ] {
        refused(read(text, columns, CsvOptions::new()), words);
    }
    assert_eq!(read("Unnamed: 0,a,b\n0,1.5,2\n", 2, CsvOptions::new()).unwrap(), [1.5, 2.0]);
    // That advice would lose the sample.
    assert!(!read("a,b\n,2\n3,4\n", 2, CsvOptions::new()).unwrap_err().to_string().contains("--header"));
}
