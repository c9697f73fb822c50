use crate::{assert_error, seeded};
use proptest::prelude::*;
use wavemeter_metrics::formula::{Formula, MAX_LENGTH, MAX_NESTING};

#[test]
fn printing_keeps_only_the_parentheses_that_matter() {
    for (text, printed) in [
        (" 1 + ( 2 * x ) ", "1+2*x"),
        ("a-(b-c)/(d*e)", "a-(b-c)/(d*e)"),
        ("-(a*b)--1.5e1", "-(a*b)--15"),
        (
            "TCC_HIT[ 3 ]+TCC : 3 : 17*\"page-faults\"",
            "TCC_HIT[3]+TCC:3:17*\"page-faults\"",
        ),
        (
            "reduce(x, MAX, [DIMENSION_XCC, DIMENSION_WGP])",
            "reduce(x,max,[DIMENSION_XCC,DIMENSION_WGP])",
        ),
        (
            "select(x, [DIMENSION_XCC=[0, 2-3]])",
            "select(x,[DIMENSION_XCC=[0,2:3]])",
        ),
        ("accumulate(x, HIGH_RES)", "accumulate(x,HIGH_RES)"),
    ] {
        assert_eq!(text.parse::<Formula>().unwrap().to_string(), printed);
    }
}

#[test]
fn errors_say_what_was_expected_and_where() {
    for (text, message) in [
        ("", "expected a number, a name or `(` at character 1"),
        ("a b", "expected an operator at character 3"),
        ("(a+b", "expected `)` at character 5"),
        (
            "reduce(a,mean)",
            "expected sum or min or max or avr at character 10",
        ),
        (
            "2*sqrt(a)",
            "`sqrt` is not reduce, select, accumulate or min at character 3",
        ),
        ("1e999", "expected a number at character 1"),
        (
            "select(a,[DIMENSION_XCC=[3:1]])",
            "the range from 3 to 1 is empty",
        ),
    ] {
        assert_error(text.parse::<Formula>(), message);
    }
}

#[test]
fn size_and_nesting_are_limited() {
    let nested =
        |levels| format!("{}1{}", "(".repeat(levels), ")".repeat(levels)).parse::<Formula>();
    assert!(nested(MAX_NESTING - 1).is_ok());
    assert_error(nested(MAX_NESTING), "nesting exceeds 64 levels");
    assert_error("-".repeat(9000).parse::<Formula>(), "nesting exceeds");
    let long = |terms| format!("{}1", "1+".repeat(terms)).parse::<Formula>();
    assert!(long(MAX_LENGTH / 2 - 1).is_ok());
    assert_error(long(MAX_LENGTH / 2), "more than 16384 bytes");
}

fn formula_text() -> impl Strategy<Value = String> {
    let leaf = r#"[a-c]|[0-9]{1,3}(\.5)?|X\[[0-9]\]|SQ:0:4|"a-b""#;
    leaf.prop_recursive(5, 40, 2, |inner| {
        (inner.clone(), "[-+*/]", inner, 0..5).prop_map(|(a, operator, b, form)| match form {
            0 => format!("({a}{operator}{b})"),
            1 => format!("-{a}"),
            2 => format!("reduce({a},avr,[DIMENSION_XCC])"),
            3 => format!("select({a},[DIMENSION_WGP=[1,3:4]])"),
            _ => format!("{a} {operator} {b}"),
        })
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_printed_formula_parses_to_itself(text in formula_text()) {
        let formula: Formula = text.parse().unwrap();
        prop_assert_eq!(formula.to_string().parse(), Ok(formula));
    }

    #[test]
    fn a_damaged_formula_is_an_error_or_still_a_formula(text in formula_text(), at in 0..200usize, junk in "\\PC{0,3}") {
        let (head, tail) = text.split_at(at % text.len());
        if let Ok(formula) = format!("{head}{junk}{}", &tail[1..]).parse::<Formula>() {
            prop_assert_eq!(formula.to_string().parse(), Ok(formula));
        }
    }
}
