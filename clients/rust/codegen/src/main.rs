//! Writes src/generated.rs from the protos, or with `--check` fails if it is out of date.

use std::collections::HashSet;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use prost_build::{Config, Service, ServiceGenerator};

/// Ties each request message to its RPC, so that one function can send them all.
struct Routes {
    with_request_id: HashSet<String>,
    every_rpc: String,
}

impl ServiceGenerator for Routes {
    fn generate(&mut self, service: Service, code: &mut String) {
        for method in service.methods {
            let (request, reply) = (&method.input_type, &method.output_type);
            let (package, service, name) =
                (&service.package, &service.proto_name, &method.proto_name);
            let shape = match (method.client_streaming, method.server_streaming) {
                (true, _) => "ClientStreaming",
                (_, true) => "ServerStreaming",
                _ => "Unary",
            };
            let request_id = if self.with_request_id.contains(request) {
                "fn request_id(&mut self) -> Option<&mut String> { Some(&mut self.request_id) }"
            } else {
                ""
            };
            let _ = write!(self.every_rpc, "{shape} {request} ");
            method.comments.append_with_indent(0, code);
            let _ = writeln!(
                code,
                r#"impl crate::rpc::{shape} for {request} {{}}
                impl crate::rpc::Rpc for {request} {{
                    type Reply = {reply};
                    const PATH: &'static str = "/{package}.{service}/{name}";
                    {request_id}
                }}"#
            );
        }
    }

    fn finalize_package(&mut self, _: &str, code: &mut String) {
        let _ = writeln!(
            code,
            "/// Hands another macro the shape and the request of each RPC.
            #[doc(hidden)]
            #[macro_export]
            macro_rules! with_every_rpc {{ ($then:ident) => {{ $then! {{ {} }} }}; }}",
            self.every_rpc
        );
    }
}

fn generate(protos: &Path) -> Result<String, Box<dyn Error>> {
    let files = fs::read_dir(protos.join("ctxd/v1"))?.map(|file| file.map(|file| file.path()));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let descriptors = protox::compile(files, [protos])?;
    let with_request_id = (descriptors.file.iter())
        .flat_map(|file| &file.message_type)
        .filter(|message| message.field.iter().any(|field| field.name() == "request_id"))
        .map(|message| message.name().to_owned())
        .collect();
    let folder = tempfile::tempdir()?;
    Config::new()
        .service_generator(Box::new(Routes { with_request_id, every_rpc: String::new() }))
        .out_dir(folder.path())
        .compile_fds(descriptors)?;
    Ok(fs::read_to_string(folder.path().join("ctxd.v1.rs"))?)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    // At run time, since checkouts that share a target folder also share this program.
    let folder = std::env::var_os("CARGO_MANIFEST_DIR").expect("run it with cargo");
    let here = Path::new(&folder);
    let code = generate(&here.join("../../../protos").canonicalize()?)?;
    let target = here.join("../src/generated.rs");
    if fs::read_to_string(&target).is_ok_and(|committed| committed == code) {
        return Ok(ExitCode::SUCCESS);
    }
    if env::args().any(|argument| argument == "--check") {
        eprintln!("The generated Rust code is out of date. Run `make protos`.");
        return Ok(ExitCode::FAILURE);
    }
    fs::write(target, code)?;
    Ok(ExitCode::SUCCESS)
}
