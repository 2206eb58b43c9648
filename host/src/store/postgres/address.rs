//! A `postgres://` URL, completed as libpq would: from `PG*` variables and the password file.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fmt, fs};

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

/// Each parameter, and the variable, if any, that gives its default.
const PARAMETERS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("schema", ""),
];
const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
/// With a prefix, the schema's name must still fit an identifier.
const SCHEMA_BYTES: usize = 56;

#[derive(Clone)]
pub struct Address {
    /// The URL as given, less its password.
    shown: String,
    parameters: BTreeMap<&'static str, String>,
    /// Host names or socket folders, with their ports, in the order in which to try them.
    pub servers: Vec<(String, u16)>,
}

/// A URL that does not parse may have its password anywhere, so no part of it is quoted.
fn malformed(cause: &str) -> Error {
    Error::invalid(
        format!("the PostgreSQL URL {cause}"),
        "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any / ? @ % in a part percent-encoded",
    )
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    Ok(decoded.ok_or_else(|| malformed("has an escape that is not text"))?.into())
}

/// Splits `host:port`, where the host may be an IPv6 address in brackets.
fn split_port(server: &str) -> (&str, &str) {
    match server.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (host.trim_matches(['[', ']']), port),
        None => (server.trim_matches(['[', ']']), ""),
    }
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let mut address = Self::parse_alone(url)?;
        // `ack` commands and handlers are given the URL without its password.
        if address.get("password").is_none()
            && let Some(usual) =
                env::var("EVQ_DB").ok().and_then(|url| Self::parse_alone(&url).ok())
            && usual.shown == address.shown
        {
            address.parameters = usual.parameters;
        }
        for (name, variable) in PARAMETERS {
            if let Some(value) = env::var(variable).ok().filter(|value| !value.is_empty()) {
                address.parameters.entry(name).or_insert(value);
            }
        }
        address.servers = address.list_servers()?;
        address.check()?;
        Ok(address)
    }

    fn parse_alone(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").ok_or_else(|| malformed("has no scheme"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (credentials, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if database.contains('@') {
            return Err(malformed("has an @ after its host"));
        }
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let mut given = vec![
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        let mut kept = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            let Some(&(name, _)) = PARAMETERS.iter().find(|(known, _)| *known == name) else {
                let known = PARAMETERS.map(|(name, _)| name).join(", ");
                return Err(malformed(&format!("has a parameter that is none of {known}")));
            };
            given.push((name, value));
            kept.extend((name != "password").then_some(pair));
        }
        let mut parameters = BTreeMap::new();
        for (name, value) in given.into_iter().filter(|(_, value)| !value.is_empty()) {
            parameters.insert(name, decode(value)?);
        }
        let at = if user.is_empty() { "" } else { "@" };
        let mark = if kept.is_empty() { "" } else { "?" };
        let shown = format!("{scheme}://{user}{at}{servers}/{database}{mark}{}", kept.join("&"));
        Ok(Address { shown, parameters, servers: Vec::new() })
    }

    fn list_servers(&self) -> Result<Vec<(String, u16)>> {
        let ports: Vec<_> = self.get("port").unwrap_or("").split(',').collect();
        let debian_sockets = "/var/run/postgresql";
        let local =
            || if fs::exists(debian_sockets).unwrap_or(false) { debian_sockets } else { "/tmp" };
        let server = |(index, host): (usize, &str)| {
            let port = match *ports.get(index).unwrap_or(&ports[0]) {
                "" => 5432,
                port => port.parse().map_err(|_| malformed("has a port that is not a number"))?,
            };
            Ok((if host.is_empty() { local() } else { host }.into(), port))
        };
        self.get("host").unwrap_or("").split(',').enumerate().map(server).collect()
    }

    fn check(&self) -> Result<()> {
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if self.schema().len() > SCHEMA_BYTES || !self.schema().bytes().all(plain) {
            let remedy = format!("use at most {SCHEMA_BYTES} small letters, digits and '_'");
            return Err(Error::invalid("the schema's name is not valid", remedy));
        }
        if !SSL_MODES.contains(&self.ssl_mode()) {
            return Err(Error::invalid(
                "the sslmode is unknown",
                format!("use one of {}", SSL_MODES.join(", ")),
            ));
        }
        if self.get("connect_timeout").is_some_and(|seconds| seconds.parse::<u32>().is_err()) {
            return Err(Error::invalid("connect_timeout is not a number", "give whole seconds"));
        }
        Ok(())
    }

    pub fn get(&self, parameter: &str) -> Option<&str> {
        self.parameters.get(parameter).map(String::as_str)
    }

    /// Safe to put in SQL as it is.
    pub fn schema(&self) -> &str {
        self.get("schema").unwrap_or("evq")
    }

    pub fn ssl_mode(&self) -> &str {
        self.get("sslmode").unwrap_or("prefer")
    }

    /// The file that a parameter names, or else the one of this name in the home folder, if any.
    pub fn file(&self, parameter: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(env::home_dir()?.join(in_home)).filter(|path| path.exists());
        self.get(parameter).map(PathBuf::from).or_else(usual)
    }

    pub fn password(&self, host: &str, port: u16) -> Option<String> {
        if let Some(password) = self.get("password") {
            return Some(password.into());
        }
        let path = self.file("passfile", ".pgpass")?;
        path.metadata().ok().filter(|file| file.mode() & 0o077 == 0)?;
        let user = self
            .get("user")
            .map(String::from)
            .or_else(|| env::var("USER").ok())
            .unwrap_or_default();
        let host = if host.starts_with('/') { "localhost" } else { host };
        let wanted = [host, &port.to_string(), self.get("dbname").unwrap_or(&user), &user];
        fs::read_to_string(path).ok()?.lines().find_map(|line| password_on(line, &wanted))
    }
}

/// The password on a line of the password file, if its other fields fit.
fn password_on(line: &str, wanted: &[&str; 4]) -> Option<String> {
    let (mut fields, mut characters) = (vec![String::new()], line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(String::new()),
            '\\' => fields.last_mut()?.extend(characters.next()),
            _ => fields.last_mut()?.push(character),
        }
    }
    let fits = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
    fields.into_iter().nth(4).filter(|_| fits)
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::{Address, password_on};

    #[test]
    fn a_url_is_shown_without_its_password() {
        let url = "postgresql://me:s%2Fcr@t@[::1]:6,b/my%20db?password=s2&schema=q";
        let address = Address::parse_alone(url).unwrap();
        assert_eq!(address.to_string(), "postgresql://me@[::1]:6,b/my%20db?schema=q");
        assert_eq!((address.get("password"), address.get("dbname")), (Some("s2"), Some("my db")));
        assert_eq!(address.list_servers().unwrap(), [("::1".into(), 6), ("b".into(), 5432)]);
    }

    #[test]
    fn a_malformed_url_is_not_quoted() {
        for password in ["se/cret", "1/cret", "se?cret", "1?cret=x", "%ffcret"] {
            let error = Address::parse(&format!("postgres://me:{password}@host/db")).err().unwrap();
            assert!(!error.to_string().contains("cret"), "{error}");
        }
    }

    #[test]
    fn the_password_file_has_wildcards_and_escapes() {
        let wanted = ["host", "5432", "db", "me"];
        assert_eq!(password_on(r"*:5432:db:me:a\:b\\", &wanted).as_deref(), Some(r"a:b\"));
        assert_eq!(password_on("other:*:*:*:x", &wanted), None);
        assert_eq!(password_on("*:*:*", &wanted), None);
    }
}
