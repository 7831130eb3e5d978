// Test cluster that runs allotd, `allot web` and Chromium on loopback.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, join, resolve as resolvePath } from "node:path";

// The npm packages are installed in client/web/ui.
const requireFromUi = createRequire(new URL("../../client/web/ui/", import.meta.url));
const { chromium } = requireFromUi("playwright-core");

export const TIMEOUT_MS = 60_000;

export const getProgramPath = (name) => resolvePath(process.env.ALLOT_BIN ?? "build/bin", name);

export function launchBrowser() {
  const executablePath = process.env.PATH.split(delimiter)
    .map((directory) => join(directory, "chromium"))
    .find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH; install the chromium package");
  return chromium.launch({ executablePath, args: ["--disable-quic", "--no-proxy-server"] });
}

export class TestCluster {
  directory = mkdtempSync(join(tmpdir(), "allot-web-"));
  address = "127.0.0.1:0";
  url;
  /** Page errors, CSP violations, dialogs, requests to other hosts and unexpected process exits. */
  errors = [];
  #children = [];
  #contexts = [];

  /** Starts a program, and waits until its output matches `readyPattern`. */
  startProcess(program, args, readyPattern) {
    const child = spawn(program, args, { cwd: this.directory, env: this.#buildEnvironment() });
    this.#children.push(child);
    child.exited = once(child, "close");
    child.on("close", () => {
      if (!child.killed) this.errors.push(`${program} exited unexpectedly: ${child.output}`);
    });
    child.output = "";
    return new Promise((resolve, reject) => {
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (text) => {
          child.output += text;
          const match = readyPattern.exec(child.output);
          if (match) resolve([child, match[1]]);
        });
      }
      child.on("close", () =>
        reject(new Error(`${program} exited before printing ${readyPattern}: ${child.output}`)),
      );
    });
  }

  /** Starts allotd. A restart reuses the same port and data directory. */
  async startServer(...flags) {
    const args = ["--listen", this.address, "--no-metrics", "--data-dir", "data", ...flags];
    const readyPattern = /listening on ([\d.]+:\d+)/;
    [this.server, this.address] = await this.startProcess(
      getProgramPath("allotd"),
      args,
      readyPattern,
    );
  }

  async startWeb(...options) {
    if (!options.includes("--listen")) options.push("--listen", "127.0.0.1:0");
    const readyPattern = /The page is at (\S+)\/\n/;
    [this.web, this.url] = await this.startAllot(["web", ...options], readyPattern);
  }

  startAllot(args, readyPattern) {
    return this.startProcess(getProgramPath("allot"), args, readyPattern);
  }

  /** Sends `signal` to `child`, and returns its exit code. */
  async stopProcess(child, signal = "SIGKILL") {
    child.kill(signal);
    return (await child.exited)[0];
  }

  /** Runs `allot` with `line` split at spaces, followed by `extraArgs` verbatim. */
  runAllot(line, ...extraArgs) {
    return this.runProgram(getProgramPath("allot"), [...line.split(" "), ...extraArgs]);
  }

  runProgram(program, args) {
    const options = { cwd: this.directory, env: this.#buildEnvironment(), maxBuffer: 1 << 28 };
    return execFileSync(program, args, { ...options, encoding: "utf8", stdio: "pipe" });
  }

  writeFile(name, text) {
    writeFileSync(join(this.directory, name), text);
    return join(this.directory, name);
  }

  async openPage(browser, path, options = {}) {
    const context = await browser.newContext({ baseURL: this.url, ...options });
    this.#contexts.push(context);
    const page = await context.newPage();
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => this.errors.push(error.message));
    page.on("dialog", (dialog) => this.errors.push(`dialog: ${dialog.message()}`));
    page.on("console", (line) => {
      if (line.text().includes("Content Security Policy")) this.errors.push(line.text());
    });
    page.on("request", (request) => {
      const url = request.url();
      if (url !== path && !url.startsWith(`${this.url}/`))
        this.errors.push(`unexpected request to ${url}`);
    });
    await page.goto(path);
    return page;
  }

  async close() {
    await Promise.all(this.#contexts.map((context) => context.close()));
    // LeakSanitizer checks for leaks only on a normal exit.
    if (this.web && (await this.stopProcess(this.web, "SIGTERM")) !== 0)
      this.errors.push(this.web.output);
    await Promise.all(this.#children.map((child) => this.stopProcess(child)));
    rmSync(this.directory, { recursive: true });
  }

  #buildEnvironment() {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("ALLOT_"));
    return { ...Object.fromEntries(inherited), ALLOT_SERVER: this.address };
  }
}
