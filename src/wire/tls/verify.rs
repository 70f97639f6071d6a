//! Guard's own TLS connections to servers, which it always verifies.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::roots::{Certificate, Roots};
use crate::wire::stream::AnyStream;

#[expect(
    deprecated,
    reason = "it has no post-quantum key exchange, and is what guard links for signing too"
)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    pub fn new(roots: &Roots) -> io::Result<Self> {
        let provider = provider();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.list().iter().cloned());
        let verifier = Verifier {
            store,
            trusted: roots.list().to_vec(),
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    /// `protocols` are offered by ALPN.
    pub async fn connect(
        &self,
        host: &str,
        protocols: Vec<Vec<u8>>,
        stream: AnyStream,
    ) -> io::Result<TlsStream<AnyStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        self.0.with_alpn(protocols).connect(name, stream).await
    }
}

/// The usual checks. Like OpenSSL, it also takes a self-signed certificate that the user trusts.
#[derive(Debug)]
struct Verifier {
    store: RootCertStore,
    trusted: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let is_trusted_itself = self.trusted.iter().any(|trusted| trusted == leaf);
        let (store, algorithms) = (&self.store, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            store,
            intermediates,
            now,
            algorithms,
        ) {
            // `openssl req -x509` marks its certificates as authorities. The dates were checked first.
            Err(error) if is_trusted_itself && is_authority_as_leaf(&error) => {}
            result => result?,
        }
        if !(is_trusted_itself && has_only_common_name(leaf, &name.to_str())) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_authority_as_leaf(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

/// Whether `certificate` lists no names, and has `host` as its common name. It is one that the user
/// chose, so looking for the encoded fields is enough.
fn has_only_common_name(certificate: &[u8], host: &str) -> bool {
    const ALTERNATIVE_NAMES: &[u8] = b"\x06\x03\x55\x1d\x11";
    const COMMON_NAME: &[u8] = b"\x06\x03\x55\x04\x03";
    let value = [&[host.len() as u8], host.as_bytes()].concat();
    // One byte tells the type of string.
    let mut values = memchr::memmem::find_iter(certificate, COMMON_NAME).filter_map(|at| {
        certificate
            .get(at + COMMON_NAME.len() + 1..)?
            .get(..value.len())
    });
    memchr::memmem::find(certificate, ALTERNATIVE_NAMES).is_none()
        && values.any(|found| found.eq_ignore_ascii_case(&value))
}
