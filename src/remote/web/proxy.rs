//! The proxy that the user's variables name, read as curl reads them.
//!
//! ureq's own reading pays no heed to the scheme, and takes `example.org` in `NO_PROXY` for that host alone.

use std::net::Ipv4Addr;

use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

use super::is_loopback;
use crate::error::{Error, Result};
use crate::remote::Variables;

pub fn for_url(url: &Url, variables: Variables) -> Result<Option<Proxy>> {
    let in_either_case =
        |name: String| [name.clone(), name.to_uppercase()].into_iter().find_map(|name| Some((variables(&name)?, name)));
    let is_exempt = in_either_case("no_proxy".into())
        .is_some_and(|(list, _)| list.split([',', ' ']).any(|entry| covers(&entry.to_lowercase(), url)));
    let named = [url.scheme(), "all"].into_iter().find_map(|kind| in_either_case(format!("{kind}_proxy")));
    let Some((address, name)) = named.filter(|_| !is_exempt && !is_loopback(url)) else { return Ok(None) };
    match Proxy::new(&address) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(Some(proxy)),
        _ => Err(Error::new(format!("{name} does not name an HTTP proxy"))
            .with_hint("set it to http://HOST:PORT, or list the server in NO_PROXY; SOCKS is not supported")),
    }
}

fn covers(entry: &str, url: &Url) -> bool {
    if let (Some(Host::Ipv4(address)), Some((network, bits))) = (url.host(), entry.split_once('/'))
        && let (Ok(network), Ok(bits @ 0..=32)) = (network.parse::<Ipv4Addr>(), bits.parse::<u32>())
    {
        return (network.to_bits() ^ address.to_bits()).leading_zeros() >= bits;
    }
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let domain = entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches(['*', '.']).trim_matches(['[', ']']);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    entry == "*" || !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, set: &[(&str, &str)]) -> Result<Option<String>> {
        let variables = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Ok(for_url(&url.parse().unwrap(), &variables)?.map(|proxy| proxy.host().into()))
    }

    #[test]
    fn the_scheme_chooses_the_variable_and_loopback_needs_none() {
        let set = [("http_proxy", "plain.test:1"), ("HTTPS_PROXY", "http://secure.test:1")];
        assert_eq!(proxy("http://a.test", &set).unwrap().unwrap(), "plain.test");
        assert_eq!(proxy("https://a.test", &set).unwrap().unwrap(), "secure.test");
        assert_eq!(proxy("https://a.test", &set[..1]).unwrap(), None);
        assert_eq!(proxy("http://127.0.0.1:9", &set).unwrap(), None);
    }

    #[test]
    fn no_proxy_takes_domains_ports_and_networks() {
        let set = [("ALL_PROXY", "p.test:1"), ("NO_PROXY", "Lab.test, .b.test,c.test:9000,192.0.2.0/24,")];
        for direct in ["lab.test", "s3.lab.test", "b.test", "c.test:9000", "192.0.2.7"] {
            assert_eq!(proxy(&format!("https://{direct}"), &set).unwrap(), None, "{direct}");
        }
        for proxied in ["slab.test", "c.test", "198.51.100.7"] {
            assert!(proxy(&format!("https://{proxied}"), &set).unwrap().is_some(), "{proxied}");
        }
    }

    #[test]
    fn a_socks_proxy_is_refused_without_its_password() {
        let error = proxy("https://a.test", &[("ALL_PROXY", "socks5://me:made-up@p.test:1")]).unwrap_err();
        assert_eq!(error.to_string(), "ALL_PROXY does not name an HTTP proxy");
    }
}
