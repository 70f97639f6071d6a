//! Stand-ins for variables, real values for approved programs, bound secrets, and masking.

mod bound;
mod ci;
mod listing;
mod masking;
mod real_values;
mod variables;

use std::io::{BufRead, BufReader};
use std::process::Child;

use crate::support::World;

const TOKEN: &str = "ghp_Zq7xZq7xZq7xZq7xZq7xZq7xZq7xZq7xZq7x";

fn set(world: &mut World, name: &str, value: &str) {
    world.env.retain(|(other, _)| other != name);
    world.env.push((name.into(), value.into()));
}

/// A server on this machine, outside the run: `site.py`.
struct Site {
    child: Child,
    url: String,
    /// The rule that lets anyone connect to it.
    rule: String,
    log: String,
}

impl Site {
    /// `scheme` is `http` or `https`. The world trusts the certificate.
    fn start(world: &mut World, scheme: &str) -> Self {
        let script = world.put(world.root.join("site/site.py"), include_str!("site.py"));
        let mut child = world.start(&["/usr/bin/python3", "-B", &script, scheme]);
        let mut port = String::new();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut port).unwrap();
        let port: u16 = port.trim().parse().expect("the site starts");
        if scheme == "https" {
            for name in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"] {
                set(world, name, &script.replace("site.py", "ca.pem"));
            }
        }
        Self {
            child,
            url: format!("{scheme}://127.0.0.1:{port}"),
            rule: format!("egress(127.0.0.1:{port})"),
            log: script.replace("site.py", &format!("{port}.log")),
        }
    }

    /// The requests since the last call, decoded.
    fn seen(&self) -> String {
        let seen = std::fs::read(&self.log).unwrap_or_default();
        let _ = std::fs::remove_file(&self.log);
        String::from_utf8_lossy(&seen).into_owned()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
