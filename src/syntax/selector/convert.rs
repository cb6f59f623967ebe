//! Label selectors from the types of kube and k8s-openapi.
//!
//! They are converted requirement by requirement, and never through text, where a value such as
//! `a,b` would turn into a second requirement.

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::core::{Expression, Selector};

use super::{
    SelectorError, check_length,
    label::{LabelSelector, Requirement, Test},
    syntax,
};
use crate::syntax::sealed::parsed_or_text;

parsed_or_text! {
    /// What a method takes as a label selector: text, a [`LabelSelector`], kube's [`Selector`] or
    /// [`Expression`], or k8s-openapi's [`LabelSelector`](meta::LabelSelector), owned or borrowed.
    IntoLabelSelector::into_label_selector -> LabelSelector
}

parsed_or_text! {
    IntoLabelSelector::into_label_selector -> LabelSelector,
    [] Selector: |selector| selector.try_into();
    [] Expression: |expression| Selector::from(expression).try_into();
    [] meta::LabelSelector: |selector| selector.try_into();
}

impl TryFrom<Selector> for LabelSelector {
    type Error = SelectorError;

    fn try_from(selector: Selector) -> Result<Self, SelectorError> {
        collect(selector.into_iter().map(|expression| {
            let (key, test) = match expression {
                Expression::In(key, values) => (key, Test::In(Vec::from_iter(values))),
                Expression::NotIn(key, values) => (key, Test::NotIn(Vec::from_iter(values))),
                Expression::Equal(key, value) => (key, Test::In(vec![value])),
                Expression::NotEqual(key, value) => (key, Test::NotIn(vec![value])),
                Expression::Exists(key) => (key, Test::Exists),
                Expression::DoesNotExist(key) => (key, Test::Absent),
            };
            Requirement::new(&key, test)
        }))
    }
}

impl TryFrom<meta::LabelSelector> for LabelSelector {
    type Error = SelectorError;

    fn try_from(selector: meta::LabelSelector) -> Result<Self, SelectorError> {
        let labels = selector.match_labels.into_iter().flatten();
        let labels = labels.map(|(key, value)| Requirement::new(&key, Test::In(vec![value])));
        let expressions = selector.match_expressions.into_iter().flatten();
        collect(labels.chain(expressions.map(requirement)))
    }
}

fn requirement(expression: meta::LabelSelectorRequirement) -> Result<Requirement, SelectorError> {
    let (key, values) = (&expression.key, expression.values.unwrap_or_default());
    let test = match expression.operator.as_str() {
        "In" => Test::In(values),
        "NotIn" => Test::NotIn(values),
        operator @ ("Exists" | "DoesNotExist") if !values.is_empty() => {
            let problem = format!("has values, and {operator} takes none");
            return Err(SelectorError::requirement(key, problem));
        }
        "Exists" => Test::Exists,
        "DoesNotExist" => Test::Absent,
        other => {
            let other = syntax::excerpt(other);
            let problem =
                format!("has the operator {other:?}: use In, NotIn, Exists or DoesNotExist");
            return Err(SelectorError::requirement(key, problem));
        }
    };
    Requirement::new(key, test)
}

fn collect(
    requirements: impl Iterator<Item = Result<Requirement, SelectorError>>,
) -> Result<LabelSelector, SelectorError> {
    let selector = LabelSelector::new(requirements.collect::<Result<_, _>>()?);
    check_length(selector.to_string().len())?;
    Ok(selector)
}
