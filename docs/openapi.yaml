openapi: 3.1.0
info:
  title: sandbox-kernel server extension
  version: "1"
  description: |
    The sandboxes of this Jupyter server's kernels. Text that comes from a command has its control and
    invisible characters spelled out, and must still be shown as text, never as markup.
    `x-action` is what Jupyter Server's authorizer is asked about, on the resource `sandbox-kernel`.
servers:
  - url: "{base_url}sandbox-kernel/api"
    variables:
      base_url: { default: / }
security:
  - token: []
  - { cookie: [], xsrf: [] }

paths:
  /sandboxes:
    get:
      summary: Every kernel's state, and every open sandbox
      description: A supervisor that does not answer within 3 seconds is its kernel's `problem`.
      x-action: read
      responses:
        "200":
          description: The listing
          content:
            application/json:
              schema:
                type: object
                required: [kernels, sandboxes]
                additionalProperties: false
                properties:
                  kernels: { type: array, items: { $ref: "#/components/schemas/Kernel" } }
                  sandboxes: { type: array, items: { $ref: "#/components/schemas/Sandbox" } }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/processes:
    parameters: [$ref: "#/components/parameters/sandbox"]
    get:
      summary: The running commands and up to 200 finished ones, oldest first
      x-action: read
      responses:
        "200":
          description: The commands
          content:
            application/json:
              schema:
                type: array
                items: { $ref: "#/components/schemas/Process", unevaluatedProperties: false }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/processes/{process}:
    parameters: [$ref: "#/components/parameters/sandbox", $ref: "#/components/parameters/process"]
    get:
      summary: One command, with its process tree
      x-action: read
      responses:
        "200":
          description: The command
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Process"
                unevaluatedProperties: false
                properties:
                  script: { type: string, description: "The command on all its lines, cut at 4,000 characters" }
                  folder: { type: string }
                  tree: { type: string, description: One line for each process }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/processes/{process}/output:
    parameters: [$ref: "#/components/parameters/sandbox", $ref: "#/components/parameters/process"]
    get:
      summary: The last 100 lines of both streams, from their last 8 KiB, as a terminal would leave them
      x-action: read
      responses:
        "200":
          description: The output
          content:
            application/json:
              schema:
                type: object
                required: [text]
                additionalProperties: false
                properties:
                  text: { type: string }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/processes/{process}/stop:
    parameters: [$ref: "#/components/parameters/sandbox", $ref: "#/components/parameters/process"]
    post:
      summary: Send INT, then TERM, then KILL to the command's whole tree
      x-action: write
      responses:
        "202": { description: "The command is being stopped, or had ended" }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/approvals:
    parameters: [$ref: "#/components/parameters/sandbox"]
    get:
      summary: The open approval requests, oldest first
      x-action: read
      responses:
        "200":
          description: The requests
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Approval" } }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/approvals/{approval}:
    parameters:
      - $ref: "#/components/parameters/sandbox"
      - { name: approval, in: path, required: true, schema: { type: string } }
    post:
      summary: Answer a request
      description: A 400 leaves the request open. One that was answered or has expired gives 404.
      x-action: execute
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [answer, digest]
              additionalProperties: false
              properties:
                answer: { type: string, description: The `word` of one of the request's `answers` }
                digest: { type: string, description: The `digest` of the request that was shown }
                folder:
                  type: [integer, "null"]
                  minimum: 0
                  description: An index into `folders`, to allow all of that one. Goes with once, session or always
      responses:
        "204": { description: The answer counted }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/grants:
    parameters: [$ref: "#/components/parameters/sandbox"]
    get:
      summary: The grants in force, saved or not
      x-action: read
      responses:
        "200":
          description: The grants
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Grant" } }
        default: { $ref: "#/components/responses/Error" }

  /sandboxes/{sandbox}/grants/{grant}:
    parameters:
      - $ref: "#/components/parameters/sandbox"
      - { name: grant, in: path, required: true, schema: { type: string } }
    delete:
      summary: Revoke a grant, for later commands
      x-action: write
      responses:
        "204": { description: It is revoked }
        default: { $ref: "#/components/responses/Error" }

  /events:
    get:
      summary: A WebSocket of changes
      description: |
        The server sends `Change`s. The client may send `{"watch": true}` to get processes and gauges too, about
        once a second, and `{"watch": false}` to end that. Anything else closes the socket with code 1003.
      x-action: read
      responses:
        "101": { description: The WebSocket is open }
        "403": { description: "Not logged in, not authorised, or from another site" }

components:
  securitySchemes:
    token: { type: apiKey, in: header, name: Authorization, description: "`token TOKEN`" }
    cookie: { type: apiKey, in: cookie, name: username-HOST, description: Jupyter Server's login cookie }
    xsrf: { type: apiKey, in: header, name: X-XSRFToken, description: For POST and DELETE with a cookie }

  parameters:
    sandbox: { name: sandbox, in: path, required: true, schema: { type: string } }
    process: { name: process, in: path, required: true, schema: { type: string } }

  responses:
    Error:
      description: |
        400: a bad body. 403: not logged in, not authorised, or no XSRF token. 404: an unknown id, or a request
        from another site. 502: the kernel has an incompatible version. 504: its supervisor does not answer.
      content:
        application/json:
          schema:
            type: object
            required: [message]
            properties:
              message: { type: string }

  schemas:
    Kernel:
      type: object
      additionalProperties: false
      properties:
        id: { type: string, description: Jupyter's id of the kernel }
        sandboxed: { type: boolean, description: Whether the IPython extension is loaded }
        locked: { type: boolean, description: Whether Python cells are confined too }
        mode: { type: [string, "null"] }
        network: { type: [string, "null"] }
        where: { type: [string, "null"], description: Where the notebook's shell commands run, examples: [this machine] }
        problem:
          type: [object, "null"]
          properties:
            code: { type: string, examples: [unreachable, version-mismatch, invalid-settings] }
            message: { type: string }

    Sandbox:
      type: object
      additionalProperties: false
      properties:
        id: { type: string, description: "Opaque, and new after the kernel or its supervisor restarts" }
        kernel: { type: string }
        name: { type: string, description: The `id` that it has in Python. The notebook's own is `notebook` }
        workspace: { type: string }
        where: { type: string, description: The machine that runs its commands }
        backend: { type: string }
        mode: { type: string }
        network: { type: string }
        running: { type: integer, description: How many of its commands have not ended }
        approvals: { type: array, items: { $ref: "#/components/schemas/Approval" } }
        grants: { type: array, items: { $ref: "#/components/schemas/Grant" } }
        blocks:
          type: array
          description: The last 20, newest first
          items: { $ref: "#/components/schemas/Block" }

    Process:
      type: object
      properties:
        id: { type: string }
        sandbox: { type: string }
        cell: { type: [string, "null"], description: The id of the cell that started it }
        command: { type: string, description: "On one line, cut at 200 characters" }
        running: { type: boolean }
        status: { type: string, examples: [running, asking, done, stopped, denied, over limit, exit 1] }
        confined: { type: boolean }
        started: { type: number, description: Unix time }
        ports: { type: array, items: { type: integer } }
        time: { type: integer, description: Seconds }
        timeText: { type: string }
        cpu: { type: integer, description: Percent of one core; -1 once it has ended }
        cpuText: { type: string }
        memory: { type: integer, description: Bytes; -1 once it has ended }
        memoryText: { type: string }
        metric: { type: string, description: How memory is measured }
        limits: { type: array, items: { type: string } }

    Approval:
      type: object
      additionalProperties: false
      properties:
        id: { type: string }
        digest: { type: string, description: A hash of the whole request }
        process: { type: string }
        cell: { type: [string, "null"] }
        command: { type: string, description: Never cut }
        needs:
          type: array
          items:
            type: object
            properties: { kind: { type: string }, verb: { type: string }, target: { type: string } }
        reason: { type: string }
        warning: { type: string }
        lasting: { type: string, description: The labels of the answers that outlast the command }
        covers: { type: string, description: What those answers would allow }
        folders: { type: array, items: { type: string }, description: "Wider folders, nearest first" }
        answers:
          type: array
          items:
            type: object
            properties: { word: { type: string }, label: { type: string }, meaning: { type: string } }
        expires: { type: [number, "null"], description: Unix time }

    Grant:
      type: object
      additionalProperties: false
      properties:
        id: { type: string }
        kind: { type: string }
        scope: { type: string, examples: [session, always] }
        text: { type: string }
        lasts: { type: string }

    Block:
      type: object
      additionalProperties: false
      properties:
        process: { type: string }
        cell: { type: [string, "null"] }
        command: { type: string }
        time: { type: number, description: Unix time }
        text: { type: string, description: What was attempted }
        reason: { type: string }

    Change:
      type: object
      description: Holds only the parts that differ from what this socket was last told.
      required: [time]
      additionalProperties: false
      properties:
        time: { type: number, description: The server's clock }
        kernels: { type: array, items: { $ref: "#/components/schemas/Kernel" } }
        sandboxes: { type: array, items: { $ref: "#/components/schemas/Sandbox" } }
        processes:
          type: object
          properties:
            changed: { type: array, items: { $ref: "#/components/schemas/Process" } }
            removed: { type: array, items: { type: string, description: SANDBOX/PROCESS } }
        gauges:
          type: object
          properties:
            time: { type: number }
            readings:
              type: array
              items:
                type: object
                properties:
                  name: { type: string }
                  scope: { type: string }
                  fraction: { type: [number, "null"] }
                  text: { type: string }
