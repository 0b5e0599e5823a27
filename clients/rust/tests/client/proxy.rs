//! Base URLs.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::daemon::{Daemon, long_body};

#[tokio::test]
async fn a_base_url_fits_what_is_sent_to_it_until_it_is_revoked() {
    let (daemon, upstream) = (Daemon::new(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let (client, address) = (daemon.client(), format!("http://{}", upstream.local_addr().unwrap()));
    let url = client.base_url(&address).budget(3000).conversation("task").await.unwrap();

    let (host, token) = url.trim_start_matches("http://").split_once('/').unwrap();
    let (mut caller, body) = (TcpStream::connect(host).unwrap(), long_body(20).to_string());
    let head = format!("POST /{token}/chat/completions HTTP/1.1\r\nHost: {host}");
    write!(caller, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut start = [0; 22];
    upstream.accept().unwrap().0.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"POST /chat/completions");
    let report = client.conversation("task").describe().await.unwrap().report.unwrap();
    assert!(report.tokens_after <= 3000 && report.tokens_before > 3000);

    assert_eq!(client.base_urls().await.unwrap().base_urls[0].url, url);
    assert!(client.revoke_base_url(&url).await.unwrap());
    assert!(client.base_urls().await.unwrap().base_urls.is_empty());
}
