//! Headless Chromium, driven through WebDriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Http, Process, require, wait_for};

pub const ENTER: &str = "\u{e007}";

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1440,1000",
];

/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// One window with an empty profile. The browser and its driver end when this is dropped.
pub struct Browser {
    http: Http,
    session: String,
    _driver: Process,
    _dir: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        require("chromium", "chromium", "chromium").unwrap();
        require("chromedriver", "chromium-driver", "chromedriver").unwrap();
        let dir = tempfile::Builder::new().prefix("hopline-browser-").tempdir().expect("a temporary directory");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", dir.path());
        let mut driver = Process::spawn(&command, &dir.path().join("log")).expect("chromedriver starts");
        let port: u16 = wait_for("chromedriver's port", || {
            driver.check_running().expect("chromedriver runs");
            driver.log().ok()?.split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        });

        let mut flags = FLAGS.map(str::to_owned).to_vec();
        flags.push(format!("--user-data-dir={}", dir.path().join("profile").display()));
        // Chromium refuses to run as root with its sandbox on.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let binary = std::env::split_paths(&path).map(|dir| dir.join("chromium")).find(|file| file.is_file());
        let wanted = json!({
            "goog:chromeOptions": { "binary": binary, "args": flags },
            "goog:loggingPrefs": { "browser": "WARNING" },
        });
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Browser { http: Http::default(), session, _driver: driver, _dir: dir };
        let answer = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", answer["sessionId"].as_str().expect("a session id"));
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let (url, headers) = (format!("{}{path}", self.session), [("content-type", "application/json")]);
        self.http.request("POST", &url, &headers, &body.to_string()).has_status(200).json()["value"].take()
    }

    /// Waits until the page has loaded.
    #[track_caller]
    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    /// Runs the body of a function in the page, and gives what it returns.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// The text of everything that matches a CSS selector, a line for each.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent).join('\\n')";
        self.post("/execute/sync", json!({ "script": script, "args": [selector] })).as_str().expect("text").to_owned()
    }

    /// Waits, without reloading, until the text at `selector` has each of `texts`.
    #[track_caller]
    pub fn wait_to_see(&self, selector: &str, texts: &[&str]) {
        wait_for(&format!("{texts:?} in {selector}"), || {
            let shown = self.text(selector);
            texts.iter().all(|text| shown.contains(text)).then_some(())
        });
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        format!("/element/{}", found[ELEMENT].as_str().expect("an element id"))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// Replaces what a field holds, key by key.
    #[track_caller]
    pub fn fill(&self, selector: &str, keys: &str) {
        let element = self.element(selector);
        self.post(&format!("{element}/clear"), json!({}));
        self.post(&format!("{element}/value"), json!({ "text": keys }));
    }

    /// Errors and warnings since the last call: of scripts, of failed requests and of the content security policy.
    #[track_caller]
    pub fn console(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({ "type": "browser" }));
        entries.as_array().expect("a list").iter().map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A second panic would abort the test run, so the page is read on another thread.
            let page = std::thread::scope(|scope| scope.spawn(|| self.text("body")).join());
            eprintln!("the page in the browser:\n{}", page.unwrap_or_default());
        }
    }
}
