//! The certificate authority of one run. Its key is never written anywhere.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use jiff::{Timestamp, ToSpan};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use ring::rand::SystemRandom;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};

use super::roots::Certificate;

/// With more hosts than this, their certificates are made anew.
const MOST_CERTIFICATES: usize = 1024;

pub struct Authority {
    pub certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
    /// All hosts' certificates have this one key.
    host_key: KeyPair,
    signer: Arc<dyn SigningKey>,
    provider: Arc<CryptoProvider>,
    issued: Mutex<HashMap<Vec<String>, Arc<CertifiedKey>>>,
}

impl Authority {
    pub fn new() -> io::Result<Self> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let mut params = params(Vec::new(), "guard, for one run")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key).map_err(io::Error::other)?;
        let host_key = KeyPair::generate().map_err(io::Error::other)?;
        let provider = super::verify::provider();
        let encoded = PrivatePkcs8KeyDer::from(host_key.serialize_der());
        let signer = provider.key_provider.load_private_key(encoded.into());
        Ok(Self {
            certificate: certificate.into(),
            issuer: Issuer::new(params, key),
            host_key,
            signer: signer.map_err(io::Error::other)?,
            provider,
            issued: Mutex::default(),
        })
    }

    /// How guard answers a client as `hosts`. `protocol` is what the real server chose by ALPN.
    pub fn server(&self, hosts: Vec<String>, protocol: Option<&[u8]>) -> io::Result<ServerConfig> {
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.issue(hosts)?)));
        config.alpn_protocols.extend(protocol.map(<[u8]>::to_vec));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    fn issue(&self, hosts: Vec<String>) -> io::Result<Arc<CertifiedKey>> {
        let mut issued = self.issued.lock();
        if let Some(known) = issued.get(&hosts) {
            return Ok(known.clone());
        }
        let mut params = params(hosts.clone(), "inspected by guard")?;
        // Python 3.13 rejects a certificate that lacks either key identifier.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&self.host_key, &self.issuer);
        let chain = vec![certificate.map_err(io::Error::other)?.into()];
        let certified = Arc::new(CertifiedKey::new(chain, self.signer.clone()));
        if issued.len() == MOST_CERTIFICATES {
            issued.clear();
        }
        issued.insert(hosts, certified.clone());
        Ok(certified)
    }
}

/// For a certificate that holds from yesterday, for a year.
fn params(hosts: Vec<String>, common_name: &str) -> io::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts).map_err(io::Error::other)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    let today = jiff::tz::TimeZone::UTC.to_datetime(Timestamp::now()).date();
    [params.not_before, params.not_after] = [-1, 365].map(|days| {
        let day = today.saturating_add(days.days());
        rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8)
    });
    let serial = ring::rand::generate::<[u8; 16]>(&SystemRandom::new());
    let serial = serial.map_err(|_| io::Error::other("there are no random numbers"))?;
    params.serial_number = Some(serial.expose().to_vec().into());
    Ok(params)
}
