//! Conversion between revisions. What a revision can hold is left as it is.

mod content;
mod question;
mod result;
mod schema;

pub use question::{answer_for, question_for, url_questions};
pub use result::{
    description_from, discover_result, error_for_modern, initialize_result, is_wrapped, result_for_legacy,
    result_for_modern, tools_for_legacy, wrap_output,
};
pub use schema::has_wrapped_output;

use crate::{Json, Notification, Object};

/// Whether a server's notification means anything to a modern client.
pub fn exists_in_modern(notification: &Notification) -> bool {
    !matches!(notification.method(), "notifications/elicitation/complete" | crate::method::TASK_STATUS)
}

/// Applies `convert` to each object in an array member, and rewrites the array only if one changed.
pub fn convert_each(
    holder: &mut Object,
    key: &'static str,
    mut convert: impl FnMut(&mut Object) -> bool,
) -> bool {
    let Some(mut items) = holder.array(key) else { return false };
    let mut changed = false;
    for item in &mut items {
        if let Some(mut object) = item.to_object()
            && convert(&mut object)
        {
            *item = object.to_json();
            changed = true;
        }
    }
    if changed {
        holder.set(key, Json::array(items));
    }
    changed
}
