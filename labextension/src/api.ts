// The server extension's routes and the shapes of their JSON, as in docs/openapi.yaml.
import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";

import type { Row } from "../../sandbox_kernel/widgets/static/live.js";

export const HERE = "this machine";

export interface KernelState {
  id: string;
  sandboxed: boolean;
  locked: boolean;
  mode: string | null;
  network: string | null;
  where: string | null;
  problem: { code: string; message: string } | null;
}

export interface Approval {
  id: string;
  digest: string;
  cell: string | null;
  command: string;
  needs: { kind: string; verb: string; target: string }[];
  reason: string;
  warning: string;
  lasting: string;
  covers: string;
  folders: string[];
  answers: { word: string; label: string; meaning: string }[];
  expires: number | null;
}

export interface Grant {
  id: string;
  text: string;
  lasts: string;
}

export interface Block {
  cell: string | null;
  command: string;
  time: number;
  text: string;
  reason: string;
}

export interface Sandbox {
  id: string;
  kernel: string;
  name: string;
  where: string;
  running: number;
  approvals: Approval[];
  grants: Grant[];
  blocks: Block[];
}

export type Process = Row & { cell: string | null };

export interface Details {
  script: string;
  folder: string;
  tree: string;
  running: boolean;
}

const ROOT = "sandbox-kernel/api";

export class Api {
  constructor(private settings: ServerConnection.ISettings) {}

  details(process: Process): Promise<Details> {
    return this.call("GET", [process.sandbox, "processes", process.id]);
  }

  output(process: Process): Promise<{ text: string }> {
    return this.call("GET", [process.sandbox, "processes", process.id, "output"]);
  }

  stop(process: Pick<Process, "sandbox" | "id">): Promise<void> {
    return this.call("POST", [process.sandbox, "processes", process.id, "stop"]);
  }

  processes(sandbox: Sandbox): Promise<Process[]> {
    return this.call("GET", [sandbox.id, "processes"]);
  }

  answer(sandbox: Sandbox, shown: Approval, answer: string, folder: number | null): Promise<void> {
    return this.call("POST", [sandbox.id, "approvals", shown.id], { answer, folder, digest: shown.digest });
  }

  revoke(sandbox: Sandbox, grant: Grant): Promise<void> {
    return this.call("DELETE", [sandbox.id, "grants", grant.id]);
  }

  events(): WebSocket {
    const { wsUrl, appendToken, token } = this.settings;
    const query = appendToken && token ? `?token=${encodeURIComponent(token)}` : "";
    return new this.settings.WebSocket(URLExt.join(wsUrl, ROOT, "events") + query);
  }

  private async call<T>(method: string, path: string[], body?: object): Promise<T> {
    const url = URLExt.join(this.settings.baseUrl, ROOT, "sandboxes", ...path.map(encodeURIComponent));
    const response = await ServerConnection.makeRequest(url, { method, body: JSON.stringify(body) }, this.settings);
    if (!response.ok) throw await ServerConnection.ResponseError.create(response);
    return response.status === 204 ? (undefined as T) : response.json();
  }
}
