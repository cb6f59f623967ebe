//! A manager that runs in a task, and is asked over HTTP.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
};

use futures::{FutureExt, channel::oneshot};
use kube::Client;
use kube_cache::{
    Builder,
    manager::{Error, Manager},
};
use tokio::task::{JoinHandle, spawn_blocking};

pub struct Running {
    pub address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<(), Error>>,
}

impl Running {
    pub fn start<F>(builder: Builder, client: Client, run: impl FnOnce(Manager) -> F) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let manager = Manager::new(builder).client(client).listen_on(listener);
        Self {
            address,
            stop: Some(stop),
            task: tokio::spawn(run(manager.shutdown_on(stopped.map(drop)))),
        }
    }

    /// A paused clock stands still during this, since it blocks a thread.
    pub async fn send(&self, request: String) -> String {
        let address = self.address;
        let exchange = move || {
            let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
            stream.write_all(request.as_bytes()).unwrap();
            // A server that has left some of the request unread resets the connection after its answer.
            drop(stream.read_to_end(&mut answer));
            String::from_utf8(answer).unwrap()
        };
        spawn_blocking(exchange).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> String {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n"))
            .await
    }

    pub async fn status(&self, path: &str) -> u16 {
        self.get(path).await[9..12].parse().unwrap()
    }

    pub fn stop(&mut self) {
        self.stop = None;
    }

    pub async fn outcome(&mut self) -> Result<(), Error> {
        super::within("the manager ends", &mut self.task)
            .await
            .unwrap()
    }
}
