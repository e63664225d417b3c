import { Signal } from "@lumino/signaling";

import type { Reading } from "../../sandbox_kernel/widgets/static/gauges.js";
import type { Api, Approval, KernelState, Process, Sandbox } from "./api";

interface Message {
  time: number;
  kernels?: KernelState[];
  sandboxes?: Sandbox[];
  gauges?: { time: number; readings: Reading[] };
  processes?: { changed: Process[]; removed: string[] };
}

export interface Pending {
  sandbox: Sandbox;
  request: Approval;
}

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 15_000;

export const keyOf = (process: Process) => `${process.sandbox}/${process.id}`;

/** What the server last said. All of it is forgotten when the connection is lost. */
export class Feed {
  readonly changed = new Signal<this, void>(this);
  readonly processes = new Map<string, Process>();
  state: "connecting" | "connected" | "lost" = "connecting";
  kernels: KernelState[] = [];
  sandboxes: Sandbox[] = [];
  gauges: Message["gauges"];

  private socket!: WebSocket;
  private watching = false;
  private retryMs = FIRST_RETRY_MS;
  private clockOffset = 0;

  constructor(private api: Api) {
    this.connect();
  }

  get pending(): Pending[] {
    return this.sandboxes.flatMap((sandbox) => sandbox.approvals.map((request) => ({ sandbox, request })));
  }

  /** Seconds, by the server's clock. */
  get now(): number {
    return Date.now() / 1000 + this.clockOffset;
  }

  /** Processes and gauges are measured and sent only while this is on. */
  watch(watching: boolean): void {
    if (watching === this.watching) return;
    this.watching = watching;
    this.sendWatch();
  }

  private sendWatch(): void {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify({ watch: this.watching }));
  }

  private connect(): void {
    this.socket = this.api.events();
    this.socket.onopen = () => this.sendWatch();
    this.socket.onmessage = (event) => this.receive(JSON.parse(event.data));
    this.socket.onclose = () => {
      this.state = "lost";
      [this.kernels, this.sandboxes, this.gauges] = [[], [], undefined];
      this.processes.clear();
      window.setTimeout(() => this.connect(), this.retryMs);
      this.retryMs = Math.min(2 * this.retryMs, LAST_RETRY_MS);
      this.changed.emit();
    };
  }

  private receive(message: Message): void {
    this.state = "connected";
    this.retryMs = FIRST_RETRY_MS;
    this.clockOffset = message.time - Date.now() / 1000;
    this.kernels = message.kernels ?? this.kernels;
    this.sandboxes = message.sandboxes ?? this.sandboxes;
    this.gauges = message.gauges ?? this.gauges;
    for (const key of message.processes?.removed ?? []) this.processes.delete(key);
    for (const process of message.processes?.changed ?? []) this.processes.set(keyOf(process), process);
    this.changed.emit();
  }
}
