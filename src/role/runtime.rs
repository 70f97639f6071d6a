//! Interpreters: which code their words name, and which variables make them load other code.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::command::catalogue::kinds;
use crate::text::fits;

/// These load code into any program. A compiled Bun program runs any script with `BUN_BE_BUN`.
pub const LOADER: &str = "LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH LD_ORIGIN_PATH GCONV_PATH \
    OPENSSL_CONF OPENSSL_ENGINES OPENSSL_MODULES KRB5_CONFIG GSS_MECH_CONFIG SASL_PATH \
    BUN_BE_BUN BUN_OPTIONS BUN_INSPECT* DOTNET_STARTUP_HOOKS";

/// These choose a tool's settings, or who can read what it sends.
pub const REDIRECTING: &str = "HOME XDG_CONFIG_HOME http_proxy https_proxy all_proxy HTTP_PROXY \
    HTTPS_PROXY ALL_PROXY SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE SSLKEYLOGFILE";

/// These are lists of directories to find code in. One that runs cannot write is harmless there.
pub const SEARCH_PATHS: &str = "LD_LIBRARY_PATH NODE_PATH PYTHONPATH PERL5LIB PERLLIB RUBYLIB \
    GEM_HOME GEM_PATH GIT_EXEC_PATH CLASSPATH";

pub struct Runtime {
    name: &'static str,
    /// Variables that make it load code.
    pub variables: &'static str,
    /// Options that load nothing. After any other, guard cannot tell which code runs.
    plain_options: &'static str,
    /// The same for options of one letter, which may stand together.
    plain_letters: &'static str,
    pub code_endings: &'static [&'static str],
}

const NODE: Runtime = Runtime {
    name: "node",
    variables: "NODE_OPTIONS NODE_PATH NODE_REPL_EXTERNAL_MODULE NODE_COMPILE_CACHE NODE_V8_COVERAGE",
    plain_options: "--max-*=* --max_*=* --stack-size=* --no-* --enable-source-maps --disable-* \
        --trace-warnings --trace-deprecation --trace-uncaught --use-*-ca --dns-result-order=* \
        --expose-gc --openssl-legacy-provider --unhandled-rejections=* --experimental-vm-modules",
    plain_letters: "",
    code_endings: &[".js", ".cjs", ".mjs", ".node"],
};

const SHELL: Runtime = Runtime {
    name: "sh",
    variables: "BASH_ENV ZDOTDIR BASH_FUNC_* SHELLOPTS BASH_LOADABLES_PATH",
    plain_options: "--norc --noprofile --posix",
    plain_letters: "euf",
    code_endings: &[],
};

static RUNTIMES: [Runtime; 7] = [
    NODE,
    SHELL,
    Runtime {
        name: "python",
        variables: "PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONINSPECT PYTHONPYCACHEPREFIX \
            PYTHONPLATLIBDIR PYTHONBREAKPOINT PYTHONEXECUTABLE __PYVENV_LAUNCHER__ HOME",
        plain_options: "-Wignore -Werror -Wdefault -Xdev -Xutf8",
        plain_letters: "bBEIOPqRsSu",
        code_endings: &[".py", ".pyc", ".pth", ".so"],
    },
    Runtime {
        name: "ruby",
        variables: "RUBYOPT RUBYLIB GEM_HOME GEM_PATH RUBYGEMS_GEMDEPS",
        plain_options: "--disable-* --yjit",
        plain_letters: "w",
        code_endings: &[".rb", ".gemspec", "/Gemfile", ".so"],
    },
    Runtime {
        name: "perl",
        variables: "PERL5OPT PERL5LIB PERLLIB PERL5DB PERL_USE_UNSAFE_INC",
        plain_options: "",
        plain_letters: "wT",
        code_endings: &[".pm", ".pl", ".so"],
    },
    Runtime {
        name: "php",
        variables: "PHPRC PHP_INI_SCAN_DIR",
        plain_options: "",
        plain_letters: "",
        code_endings: &[".php"],
    },
    Runtime {
        name: "java",
        variables: "JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS CLASSPATH",
        plain_options: "",
        plain_letters: "",
        code_endings: &[".jar", ".class"],
    },
];

/// The code that an interpreter is told to run.
pub enum Code<'a> {
    /// The script that the word at this position names.
    Script(usize),
    /// `python -m NAME` or `python -mNAME`, with the position of the word that holds the name.
    Module(usize, &'a str),
    /// Text, standard input, or something that guard cannot tell.
    Other,
}

impl Runtime {
    pub fn of(program: &str) -> Option<&'static Self> {
        let name = match program {
            "nodejs" => "node",
            "pypy" => "python",
            _ if kinds::is_a("shell", program) => "sh",
            _ => program,
        };
        RUNTIMES.iter().find(|runtime| runtime.name == name)
    }

    pub fn is_shell(&self) -> bool {
        self.name == SHELL.name
    }

    pub fn is_node(&self) -> bool {
        self.name == NODE.name
    }

    pub fn is_python(&self) -> bool {
        self.name == "python"
    }

    pub fn code<'a>(&self, argv: &'a [OsString]) -> Code<'a> {
        for (position, word) in argv.iter().enumerate().skip(1) {
            let word = word.as_bytes();
            if !word.starts_with(b"-") && !word.starts_with(b"+") {
                return Code::Script(position);
            }
            if self.is_python()
                && let Some((start, attached)) =
                    argv[position].to_str().and_then(|it| it.split_once('m'))
                && self.is_plain(start.as_bytes())
            {
                if !attached.is_empty() {
                    return Code::Module(position, attached);
                }
                let module = argv.get(position + 1).and_then(|name| name.to_str());
                return module.map_or(Code::Other, |module| Code::Module(position + 1, module));
            }
            if word == b"-" || !self.is_plain(word) {
                break;
            }
        }
        Code::Other
    }

    fn is_plain(&self, option: &[u8]) -> bool {
        let is_plain_letter = |letter| self.plain_letters.as_bytes().contains(letter);
        is_among(self.plain_options, option)
            || matches!(option, [b'-', letters @ ..] if letters.iter().all(is_plain_letter))
    }
}

/// How the names of files end that any of them loads as code.
pub fn code_endings() -> impl Iterator<Item = &'static &'static str> {
    RUNTIMES.iter().flat_map(|runtime| runtime.code_endings)
}

/// Whether `NODE_OPTIONS` with this value loads nothing.
pub fn are_plain_node_options(value: &OsStr) -> bool {
    let mut words = value.as_bytes().split(|byte| *byte == b' ');
    words.all(|word| word.is_empty() || NODE.is_plain(word) && !word.contains(&b'"'))
}

pub fn is_among(patterns: &str, word: &[u8]) -> bool {
    patterns
        .split(' ')
        .any(|pattern| !pattern.is_empty() && fits(pattern, word))
}

/// The line of `sh -c LINE`, without `exec` and its arguments, if that is one plain
/// command. Git and ssh start their helpers so.
pub fn relayed_line(argv: &[OsString]) -> Option<&str> {
    let [_, option, line, ..] = argv else {
        return None;
    };
    let line = line.to_str().filter(|_| option == "-c")?;
    let line = line.strip_suffix(" \"$@\"").unwrap_or(line);
    let is_special = |letter| ";|&<>`$(){}#!\n\\".contains(letter);
    (!line.contains(is_special)).then(|| line.strip_prefix("exec ").unwrap_or(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script_in(line: &str) -> Option<usize> {
        let argv: Vec<OsString> = line.split(' ').map(Into::into).collect();
        match Runtime::of(argv[0].to_str()?)?.code(&argv) {
            Code::Script(position) | Code::Module(position, _) => Some(position),
            Code::Other => None,
        }
    }

    #[test]
    fn an_option_that_may_load_code_hides_the_script() {
        for (line, position) in [
            ("node --max-old-space-size=9 a", Some(2)),
            ("python -Bu a -c b", Some(2)),
            ("python -Im pip", Some(2)),
            ("python -Empre_commit a", Some(1)),
            ("bash -e a", Some(2)),
            ("node -r a b", None),
            ("node --inspect a", None),
            ("node --import=a b", None),
            ("python -i a", None),
            ("python -cm a", None),
            ("python - a", None),
            ("bash -x a", None),
            ("bash +O extglob a", None),
        ] {
            assert_eq!(script_in(line), position, "{line}");
        }
    }
}
