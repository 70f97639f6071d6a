//! Reads a whole request, by its route.

use super::json::Node;
use super::reader::Reader;
use super::reading::{Outcome, Reading};
use super::routes::{Head, Route, form_pairs};
use crate::container::daemon::Failure;
use crate::container::image;
use crate::container::ledger::Kind;
use crate::request::{Action, ContainerRequest, Extent, Verb};

/// A body that does not stream.
pub struct Content<'a> {
    pub bytes: &'a [u8],
    /// Its type says that it holds parameters, as a form does.
    pub is_form: bool,
}

impl Reader<'_> {
    pub fn read(mut self, mut head: Head, content: &Content) -> Result<Reading, Failure> {
        let endpoint = format!("{} {}", head.method, head.path());
        let mut body = body_of(&mut head, content)?;
        let outcome = self.read_route(&mut head, &mut body)?;
        let is_mounting = matches!(
            head.route,
            Route::Start | Route::Mounting(_) | Route::Update
        );
        let mounts = std::mem::take(&mut self.container.mounts);
        if self.actions.is_empty() {
            self.add(Action::new(Verb::Create, "image").with_extent(Extent::Own))?;
        }
        Ok(Reading {
            request: self.into_request(endpoint),
            target: head.target(),
            json: (!body.is_null()).then(|| body.to_bytes()),
            mounting: (is_mounting && !mounts.is_empty()).then_some((head.name, mounts)),
            outcome,
        })
    }

    /// Reads a call of BuildKit's, which is forwarded as it is.
    pub fn read_call(mut self, path: &str, body: &[u8]) -> Result<Reading, Failure> {
        Ok(Reading {
            outcome: self.read_buildkit_call(path, body)?,
            request: self.into_request(format!("POST {path}")),
            target: path.to_owned(),
            json: None,
            mounting: None,
        })
    }

    fn into_request(mut self, endpoint: String) -> ContainerRequest {
        let mut seen = rustc_hash::FxHashSet::default();
        self.actions.retain(|action| seen.insert(action.clone()));
        ContainerRequest {
            endpoint,
            actions: self.actions,
        }
    }

    fn read_route(&mut self, head: &mut Head, body: &mut Node) -> Result<Outcome, Failure> {
        match head.route {
            Route::List => {
                let path = head.path();
                let object = path.trim_start_matches("/libpod").split('/').nth(1);
                self.add(Action::new(Verb::List, object.unwrap_or("")).with_extent(Extent::Own))?;
            }
            Route::On(Kind::Container, verb) => return self.read_on_container(verb, head),
            Route::On(Kind::Exec, verb) => self.read_on_exec(verb, &head.name)?,
            Route::On(Kind::Network, verb) => return self.read_on_network(verb, head),
            Route::On(Kind::Volume, verb) => return self.read_on_volume(verb, head),
            Route::On(Kind::Image, verb) => {
                // Podman takes all names from an image unless it is told which.
                if verb == Verb::Change {
                    self.note(verb, format!("image {}", image::familiar(&head.name)))?;
                    return Ok(Outcome::Nothing);
                }
                head.name = self.on_image(verb, &head.name)?;
                return Ok(Outcome::Removed(Kind::Image, vec![head.name.clone()]));
            }
            Route::Mounting(verb) => {
                self.take_over(verb, head)?;
                if verb == Verb::Exec {
                    self.check_copy()?;
                }
            }
            Route::Start => {
                self.take_over(Verb::Change, head)?;
                self.expect_one_of("checkpoint-dir", &head.value("checkpoint-dir"), "")?;
                return Ok(Outcome::Started(head.name.clone()));
            }
            Route::Create(Kind::Network) => return self.read_new_network(body),
            Route::Create(Kind::Volume) => return self.read_new_volume(body),
            Route::Create(_) => {
                match head.is_libpod() {
                    true => self.read_podman_container(body)?,
                    false => self.read_docker_container(body)?,
                }
                let volumes = std::mem::take(&mut self.old_volumes);
                return Ok(Outcome::NewContainer(
                    self.container.clone().into(),
                    volumes,
                ));
            }
            Route::CreateExec => {
                self.take_over(Verb::Exec, head)?;
                self.read_exec(body)?;
                return Ok(Outcome::New(Kind::Exec));
            }
            Route::Update => {
                let named = self.enter(Verb::Change, head)?;
                self.read_restart_policy(&head.value("restartPolicy"))?;
                self.read_update(body)?;
                return Ok(self.changed(named));
            }
            Route::Connect => return self.read_connect(head, body, true),
            Route::Disconnect => return self.read_connect(head, body, false),
            Route::Commit => {
                let named = self.on_container(Verb::Inspect, &head.value("container"))?;
                head.set("container", &named.id);
                return self.read_new_name(head);
            }
            Route::Tag => return self.read_new_name(head),
            Route::RemoveImages => return self.read_remove_images(head),
            Route::Pull => return self.read_pull(head),
            Route::AskRegistry => {
                let name = head.value("term") + &head.name;
                let action = Action::new(Verb::Pull, image::familiar(&name));
                self.add(action.with_detail("only to ask its registry"))?;
            }
            Route::Import => return self.read_import(head),
            Route::Load => self.note(Verb::Load, "")?,
            Route::Push => self.read_push(head)?,
            Route::Login => self.note(Verb::Login, body.fields().text("serveraddress"))?,
            Route::Build => return self.read_build(head),
            Route::BuildKit => self.note(Verb::Build, "")?,
            Route::Prune => {
                let path = head.path();
                self.note(Verb::Prune, path.rsplit('/').nth(1).unwrap_or(""))?;
            }
            Route::Unknown => {
                self.note(Verb::Unknown, format!("{} {}", head.method, head.path()))?
            }
        }
        Ok(Outcome::Nothing)
    }
}

/// The JSON of a request that has any. The parameters in a form go into the query, ahead of the
/// others, as the daemon would read them.
fn body_of(head: &mut Head, content: &Content) -> Result<Node, Failure> {
    use Route::*;
    let has_json = matches!(
        head.route,
        Create(_) | CreateExec | Update | Connect | Disconnect | Commit | Login | On(Kind::Exec, _)
    );
    let is_json = content.bytes.trim_ascii_start().starts_with(b"{");
    if content.is_form && !is_json && head.method == "POST" {
        head.parameters.splice(..0, form_pairs(content.bytes));
    } else if has_json {
        return Node::parse(content.bytes).map_err(Failure::malformed);
    } else if head.route == Start && Node::parse(content.bytes).is_ok_and(|body| body.is_set()) {
        // Before version 1.24 of the API, this body replaces the container's `HostConfig`.
        let message = "guard: denied: a start cannot carry settings; give them when creating";
        return Err(Failure::new(403, message));
    }
    Node::parse(b"").map_err(Failure::malformed)
}
