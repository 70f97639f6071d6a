//! The names of images.

const DEFAULT_REGISTRY: &str = "docker.io";

/// `name` as people write it, with its tag: `alpine:latest` for `docker.io/library/alpine`.
pub fn familiar(name: &str) -> String {
    let name = without_hub(name);
    if name.is_empty() || without_tag(name) != name {
        name.to_owned()
    } else {
        format!("{name}:latest")
    }
}

/// `name` without what stands for Docker Hub and its official images.
pub fn without_hub(name: &str) -> &str {
    let hub = ["docker.io/", "index.docker.io/"];
    let name = hub
        .iter()
        .find_map(|hub| name.strip_prefix(hub))
        .unwrap_or(name);
    let official = name.strip_prefix("library/");
    official.filter(|it| !it.contains('/')).unwrap_or(name)
}

/// As [`familiar`], for a name whose tag or digest comes in a parameter of its own.
pub fn with_tag(name: &str, tag: &str) -> String {
    match tag {
        "" => familiar(name),
        digest if digest.contains(':') => familiar(&format!("{}@{digest}", without_tag(name))),
        tag => familiar(&format!("{}:{tag}", without_tag(name))),
    }
}

/// `name` without its tag and its digest.
pub fn without_tag(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    match name.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => name,
    }
}

/// The host, perhaps with a port, that `name` is pulled from and pushed to.
pub fn registry(name: &str) -> &str {
    match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => DEFAULT_REGISTRY,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_an_image_has_one_name() {
        for name in [
            "alpine",
            "docker.io/library/alpine:latest",
            "library/alpine",
        ] {
            assert_eq!(familiar(name), "alpine:latest");
        }
        assert_eq!(familiar("a.test:5000/app"), "a.test:5000/app:latest");
        assert_eq!(with_tag("a.test:5000/app:1", "2"), "a.test:5000/app:2");
        assert_eq!(with_tag("app", "sha256:12"), "app@sha256:12");
        assert_eq!(registry("a.test:5000/app:1"), "a.test:5000");
        assert_eq!(registry("someone/app:1"), "docker.io");
    }
}
