//! Words a validator's errors, so that each names its field and its rule.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::paths::LocationSegment;

const MAX_FAULTS: usize = 5;

/// What is wrong with a schema.
pub(super) fn of_schema(error: &ValidationError<'_>) -> String {
    let (place, cause) = (error.instance_path().as_str(), error.to_string());
    match error.kind() {
        Kind::Referencing(_) => {
            format!("{cause:.500}; no reference is fetched, so put what it names under $defs")
        }
        _ if place.is_empty() => format!("{cause:.500}"),
        _ => format!("at {place:.200}, {cause:.500}"),
    }
}

/// What is wrong with a value. The value is not quoted, since it may be secret or large.
pub(super) fn of_value<'a>(errors: impl IntoIterator<Item = ValidationError<'a>>) -> String {
    let mut faults = Vec::new();
    errors.into_iter().take(MAX_FAULTS).for_each(|error| collect(&error, &mut faults));
    faults.truncate(MAX_FAULTS);
    faults.join("; ")
}

fn collect(error: &ValidationError<'_>, faults: &mut Vec<String>) {
    let cause = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let depth = error.instance_path().segments().count();
            let mut meant = context.iter().filter(|branch| !is_other_choice(branch, depth));
            if let (Some(branch), None) = (meant.next(), meant.next()) {
                return branch.iter().take(MAX_FAULTS).for_each(|error| collect(error, faults));
            }
            let choices = allowed_values(context);
            match choices.is_empty() {
                true => "the value fits none of the allowed forms".to_owned(),
                false => format!("the value fits none of the allowed forms, such as {}", choices.join(", ")),
            }
        }
        Kind::Required { property } => format!("missing field `{}`", property.as_str().unwrap_or_default()),
        _ => error.masked_with("the value").to_string(),
    };
    let (path, rule) = (path_of(error), error.kind().keyword());
    faults.push(match path.is_empty() {
        true => format!("{cause:.300} (rule `{rule}`)"),
        false => format!("field `{path:.200}`: {cause:.300} (rule `{rule}`)"),
    });
}

/// Whether a branch of a union fails on its type or its tag, and so is not the one that the sender meant.
fn is_other_choice(branch: &[ValidationError<'_>], depth: usize) -> bool {
    branch.iter().any(|error| {
        let below = error.instance_path().segments().count().saturating_sub(depth);
        match error.kind() {
            Kind::Type { .. } | Kind::AdditionalProperties { .. } => below == 0,
            Kind::Constant { .. } => below <= 1,
            _ => false,
        }
    })
}

/// The constants of a union's branches, which for an enum are its variants.
fn allowed_values(branches: &[Vec<ValidationError<'_>>]) -> Vec<String> {
    let values = |error: &ValidationError<'_>| match error.kind() {
        Kind::Constant { expected_value } => vec![expected_value.to_string()],
        Kind::Enum { options } => options.as_array().into_iter().flatten().map(ToString::to_string).collect(),
        _ => Vec::new(),
    };
    branches.iter().flatten().flat_map(values).collect()
}

/// A path such as `lines[1].count`, as serde's errors have it.
fn path_of(error: &ValidationError<'_>) -> String {
    let mut path = String::new();
    for segment in error.instance_path().segments() {
        match segment {
            LocationSegment::Index(index) => path += &format!("[{index}]"),
            LocationSegment::Property(name) if path.is_empty() => path += &name,
            LocationSegment::Property(name) => path += &format!(".{name}"),
        }
    }
    path
}
