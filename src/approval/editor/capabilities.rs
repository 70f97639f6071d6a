//! What the agent may have the editor do: show things, and ask the user. Whatever else the editor
//! did for it would happen outside the filter. So these lists name what passes, and a method or a
//! capability that the protocol gains later does not.

use super::json::Json;

const METHODS: [&str; 7] = [
    "session/update",
    "session/request_permission",
    "elicitation/create",
    "elicitation/complete",
    "auth/status_update",
    "quota/status_update",
    "$/cancel_request",
];
const CAPABILITIES: [&str; 6] = [
    "session",
    "subagents",
    "plan",
    "elicitation",
    "auth",
    "_meta",
];
const LOGIN_FIELDS: [&str; 6] = ["id", "methodId", "type", "name", "description", "_meta"];
/// Extensions of a login method that only make the editor show a field.
const LOGIN_EXTENSIONS: [&str; 2] = ["api-key", "gateway"];
/// The extension with which an agent names any command for the editor to run as a login.
const TERMINAL_LOGIN: &str = "terminal-auth";

/// Whether the agent may call `method`. `extensions` are the patterns that its profile adds. The
/// name of an extension starts with an underscore, or with its vendor's name.
pub fn is_permitted(method: &str, extensions: &[&str]) -> bool {
    let is_standard = ["fs/", "terminal/", "mcp/", "proxy/"]
        .iter()
        .any(|family| method.starts_with(family));
    let mut patterns = extensions.iter();
    METHODS.contains(&method) || !is_standard && patterns.any(|it| crate::text::fits(it, method))
}

/// Takes out of the parameters of an editor's request all that offers to act for the agent.
pub fn limit_offer(method: &str, params: &mut Json) {
    if method.ends_with("initialize") {
        // The key of each version of the protocol.
        for key in ["clientCapabilities", "capabilities"] {
            params.retain_keys(&[key], |name| CAPABILITIES.contains(&name));
            params.retain_keys(&[key, "auth"], |name| name == "_meta");
            params.retain_keys(&[key, "_meta"], |name| name != TERMINAL_LOGIN);
        }
    }
    // The editor itself runs the tools of such a server. The agent starts or reaches the others.
    if let Some(Json::List(servers)) = params.at_mut(&["mcpServers"]) {
        servers.retain(|server| server["type"].text() != Some("acp"));
    }
}

/// Takes out of an agent's result or error all that asks the editor to act.
pub fn limit_response(body: &mut Json) {
    // An editor that is told so offers the same servers in another way.
    for path in [
        &["agentCapabilities", "mcpCapabilities"][..],
        &["capabilities", "session", "mcp"],
    ] {
        body.retain_keys(path, |transport| transport != "acp");
    }
    for path in [&["authMethods"][..], &["data", "authMethods"]] {
        match body.at_mut(path) {
            Some(Json::List(methods)) => methods.retain_mut(keep_login),
            Some(other) => *other = Json::List(Vec::new()),
            None => {}
        }
    }
}

/// For any other kind of login the editor starts a program, with arguments and variables that the
/// agent chooses.
fn keep_login(method: &mut Json) -> bool {
    let is_by_agent = |kind: &Json| *kind == Json::Null || kind.text() == Some("agent");
    let is_kept = matches!(method, Json::Object(_))
        && is_by_agent(&method["type"])
        && is_by_agent(&method["_meta"]["type"])
        && method["_meta"][TERMINAL_LOGIN] == Json::Null;
    method.retain_keys(&[], |field| LOGIN_FIELDS.contains(&field));
    method.retain_keys(&["_meta"], |name| LOGIN_EXTENSIONS.contains(&name));
    is_kept
}
