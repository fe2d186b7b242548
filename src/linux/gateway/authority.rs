//! The certificate authority of one run. Its key never leaves this process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use crate::error::{Error, Result};
use crate::remote::web::trust::provider;
use crate::sync::locked;

pub const HTTP_1: &[u8] = b"http/1.1";

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    by_host: Mutex<HashMap<Vec<String>, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut own = CertificateParams::default();
        own.distinguished_name = named("evarc, for one run");
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        // From 3.13 on, Python insists on this, and on the leaf's key identifier.
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().map_err(failure)?).map_err(failure)?;
        Ok(Self { issuer, by_host: Mutex::default() })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// To stand for the server of these names and addresses.
    pub fn config_for(&self, names: &[String]) -> Result<Arc<ServerConfig>> {
        let by_host = &mut *locked(&self.by_host);
        if let Some(config) = by_host.get(names) {
            return Ok(config.clone());
        }
        let (key, mut leaf) = (KeyPair::generate().map_err(failure)?, CertificateParams::new(names).map_err(failure)?);
        leaf.distinguished_name = named("a server, as evarc records it");
        leaf.use_authority_key_identifier_extension = true;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![leaf.signed_by(&key, &self.issuer).map_err(failure)?.into()];
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config =
            builder.and_then(|it| it.with_no_client_auth().with_single_cert(chain, key)).map_err(failure)?;
        (config.alpn_protocols, config.send_tls13_tickets) = (vec![HTTP_1.into()], 0);
        Ok(by_host.entry(names.into()).or_insert(config.into()).clone())
    }
}

fn named(name: &str) -> DistinguishedName {
    let mut whole = DistinguishedName::new();
    whole.push(DnType::CommonName, name);
    whole
}

fn failure(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot make a certificate: {error}"))
}
