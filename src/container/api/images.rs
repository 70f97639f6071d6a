//! Requests about images: pulls, pushes, builds and names.

use super::json::Node;
use super::reader::Reader;
use super::reading::Outcome;
use super::routes::{Head, Route, is_true};
use super::settings::host_namespace;
use crate::container::daemon::Failure;
use crate::container::image;
use crate::container::ledger::Kind;
use crate::request::{Action, Extent, Verb};

/// The parameters of a build, in both APIs, that stay within the build.
const PLAIN_BUILD: &str = "dockerfile t q nocache cachefrom pull rm forcerm memory memswap cpushares \
    cpusetcpus cpusetmems cpuperiod cpuquota buildargs shmsize squash labels platform target \
    version session buildid extrahosts ulimits isolation remote layers outputformat pullpolicy \
    identitylabel omithistory httpproxy jobs annotations dropcaps dnsservers dnssearch dnsoptions \
    ignore logrusage timestamp unsetenv unsetlabel setenv allplatforms osversion osfeature \
    layerLabel compatvolumes inheritlabels inheritannotations createdannotation nohosts retry \
    retry-delay skipunusedstages cachettl compression excludes from tlsVerify sourcedateepoch \
    rewritetimestamp idmappingoptions";

/// Of one build's names, only so many become the run's own.
pub const MOST_NAMES: usize = 64;

const PODMANS_PROFILES: &str = "/usr/share/containers/seccomp.json /etc/containers/seccomp.json";
const TRANSPORTS: &str =
    "atomic containers-storage dir docker-archive docker-daemon oci oci-archive ostree sif tarball";

impl Reader<'_> {
    /// Notes `verb` on an image's name, and returns the name to forward.
    pub fn on_image(&mut self, verb: Verb, name: &str) -> Result<String, Failure> {
        let familiar = image::familiar(name);
        if self.ledger.has(Kind::Image, self.daemon, &familiar) {
            self.add(Action::new(verb, format!("image {familiar}")).with_extent(Extent::Own))?;
            // With its tag it cannot pass for the start of another image's id.
            return Ok(familiar);
        }
        self.look_up(&format!("/images/{name}/json"))?;
        self.note(verb, format!("image {familiar}"))?;
        Ok(name.to_owned())
    }

    pub fn read_remove_images(&mut self, head: &mut Head) -> Result<Outcome, Failure> {
        if head.is_on("all") {
            self.note(Verb::Prune, "images")?;
        }
        let names = head.values("images");
        head.set("images", "");
        for name in &names {
            let name = match self.on_image(Verb::Remove, name) {
                // Podman reports a missing image within its reply.
                Err(failure) if failure.status == 404 => name.clone(),
                name => name?,
            };
            head.parameters.push(("images".into(), name));
        }
        let names = names.iter().map(|name| image::familiar(name));
        Ok(Outcome::Removed(Kind::Image, names.collect()))
    }

    /// Those of `names` that no image of anyone else's has, and that will be the run's.
    pub fn new_images(&self, names: &[String]) -> Result<Outcome, Failure> {
        let mut new = Vec::new();
        for name in names.iter().filter(|it| !it.starts_with("sha256")) {
            if self.is_free_name(name)? {
                new.push(name.clone());
            }
        }
        Ok(Outcome::NewImages(new))
    }

    fn is_free_name(&self, name: &str) -> Result<bool, Failure> {
        if self.ledger.has(Kind::Image, self.daemon, name) {
            return Ok(true);
        }
        match self.look_up(&format!("/images/{name}/json")) {
            Ok(_) => Ok(false),
            // The daemon will refuse a name that it cannot read.
            Err(failure) if failure.status < 502 => Ok(failure.status == 404),
            Err(failure) => Err(failure),
        }
    }

    /// Reads the name that a tag, a commit or an import gives to an image.
    pub fn read_new_name(&mut self, head: &mut Head) -> Result<Outcome, Failure> {
        let parameter = match head.route {
            Route::Import => "reference",
            _ => "repo",
        };
        let name = match head.value(parameter) {
            repository if repository.is_empty() => return Ok(Outcome::Nothing),
            repository => image::with_tag(&repository, &head.value("tag")),
        };
        let object = format!("image {name}");
        if !self.is_free_name(&name)? {
            self.note(Verb::Change, object)?;
            return Ok(Outcome::Nothing);
        }
        self.add(Action::new(Verb::Create, object).with_extent(Extent::Own))?;
        self.new_images(&[name])
    }

    pub fn read_pull(&mut self, head: &mut Head) -> Result<Outcome, Failure> {
        let parameter = if head.is_libpod() {
            "reference"
        } else {
            "fromImage"
        };
        let name = head.value(parameter);
        if name.is_empty() || !head.values("fromSrc").is_empty() {
            head.set(parameter, "");
            return self.read_import(head);
        }
        let name = image::with_tag(&name, &head.value("tag"));
        // Podman's client sends a pull before each run, which as a rule finds the image there.
        let policy = head.value("policy").to_ascii_lowercase();
        let is_there = || self.look_up(&format!("/images/{name}/json")).is_ok();
        let is_idle = policy == "never" || policy == "missing" && is_there();
        if head.is_libpod() && is_idle && !head.is_on("allTags") {
            head.set("policy", "never");
            self.add(Action::new(Verb::List, "images").with_extent(Extent::Own))?;
            return Ok(Outcome::Nothing);
        }
        self.note(Verb::Pull, &name)?;
        self.new_images(&[name])
    }

    pub fn read_import(&mut self, head: &mut Head) -> Result<Outcome, Failure> {
        for source in [head.value("fromSrc"), head.value("url")] {
            if source.starts_with("http://") || source.starts_with("https://") {
                self.note(Verb::Pull, source)?;
            } else {
                // Podman reads a path from this machine.
                self.expect_one_of("import", &source, "-")?;
            }
        }
        self.read_new_name(head)
    }

    pub fn read_push(&mut self, head: &mut Head) -> Result<(), Failure> {
        let tag = head.value("tag");
        let name = match head.value("destination") {
            destination if destination.is_empty() => image::with_tag(&head.name, &tag),
            destination => {
                // Only Podman reads this parameter.
                if !head.is_libpod() {
                    self.note(Verb::Push, image::familiar(&head.name))?;
                }
                image::familiar(&destination)
            }
        };
        self.note(Verb::Push, name)
    }

    pub fn read_build(&mut self, head: &Head) -> Result<Outcome, Failure> {
        let tags = head.values("t");
        for name in [&tags[..], &head.values("from")].concat() {
            self.expect_a_name(&name)?;
        }
        let tags: Vec<_> = tags.iter().map(|tag| image::familiar(tag)).collect();
        let detail = [&tags[..], &head.values("remote")].concat().join(", ");
        self.add(Action::new(Verb::Build, "").with_detail(detail))?;
        for (key, value) in &head.parameters {
            let mut plain = PLAIN_BUILD.split_ascii_whitespace();
            if ["", "null", "[]", "{}"].contains(&&**value)
                || plain.any(|name| name.eq_ignore_ascii_case(key))
            {
                continue;
            }
            match &*key.to_ascii_lowercase() {
                // Podman's own client writes 0 for the default, 1 for none and 2 for its network.
                "networkmode" if ["0", "1", "2"].contains(&&**value) => {}
                "networkmode" => drop(self.attach(value)?),
                "output" => self.expect_a_name(value)?,
                "seccomp" => self.expect_one_of(key, value, PODMANS_PROFILES)?,
                "nsoptions" => self.read_build_namespaces(value)?,
                "outputs" => self.read_outputs(value, &tags)?,
                _ if !is_true(value) => {}
                _ => self.note(Verb::Unknown, key)?,
            }
        }
        self.new_images(&tags[..tags.len().min(MOST_NAMES)])
    }

    /// Podman takes `dir:/x` or `docker://x` for a place to read an image from or write it to.
    fn expect_a_name(&mut self, name: &str) -> Result<(), Failure> {
        let prefix = name.split_once(':').unwrap_or_default().0;
        if name.contains(":/") || TRANSPORTS.split(' ').any(|it| it == prefix) {
            self.note(Verb::Setting, format!("image={name}"))?;
        }
        Ok(())
    }

    fn read_build_namespaces(&mut self, value: &str) -> Result<(), Failure> {
        let mut list = Node::parse(value.as_bytes()).map_err(Failure::malformed)?;
        for option in list.items() {
            let mut option = option.fields();
            let name = option.text("Name");
            self.expect_one_of(&name, &option.text("Path"), "")?;
            if option.is_set("Host") && name != "user" {
                self.add(host_namespace(&name))?;
            }
        }
        Ok(())
    }

    fn read_outputs(&mut self, value: &str, tags: &[String]) -> Result<(), Failure> {
        let mut list = Node::parse(value.as_bytes()).map_err(Failure::malformed)?;
        for output in list.items() {
            let mut output = output.fields();
            let attributes = output.entries("Attrs").iter();
            let attributes: Vec<_> = attributes
                .map(|(key, it)| (key.clone(), it.text()))
                .collect();
            self.read_exporter(&output.text("Type"), &attributes, tags)?;
        }
        Ok(())
    }

    /// Notes a push if BuildKit's exporter of this `kind` makes one.
    pub fn read_exporter(
        &mut self,
        kind: &str,
        attributes: &[(String, String)],
        tags: &[String],
    ) -> Result<(), Failure> {
        // An attribute without a value is on.
        let pushes = attributes
            .iter()
            .any(|(key, value)| key.starts_with("push") && (value.is_empty() || is_true(value)));
        if !pushes && kind != "registry" {
            return Ok(());
        }
        let names = [&exported_names(attributes), tags].concat();
        if names.is_empty() {
            return self.note(Verb::Push, "");
        }
        names
            .iter()
            .try_for_each(|name| self.note(Verb::Push, name))
    }
}

pub fn exported_names(attributes: &[(String, String)]) -> Vec<String> {
    let named = attributes
        .iter()
        .filter(|(key, _)| key == "name" || key == "ref");
    let names = named.flat_map(|(_, names)| names.split(','));
    names.map(image::familiar).collect()
}
