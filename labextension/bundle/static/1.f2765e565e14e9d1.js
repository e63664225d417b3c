"use strict";(self.rspackChunksandbox_kernel=self.rspackChunksandbox_kernel||[]).push([[1],{23(e,r,a){var t=a(21),s=a.n(t),o=a(22),n=(a.n(o))()(s());n.push([e.id,`.skl {
  --skl-text: var(--jp-ui-font-color1, var(--vscode-foreground, #212121));
  --skl-quiet: var(--jp-ui-font-color2, var(--vscode-descriptionForeground, #616161));
  --skl-paper: var(--jp-layout-color1, var(--vscode-editor-background, #fff));
  --skl-shade: rgb(128 128 128 / 9%);
  --skl-hover: rgb(128 128 128 / 20%);
  --skl-border: var(--jp-border-color2, rgb(128 128 128 / 30%));
  --skl-brand: var(--jp-brand-color1, #1976d2);
  --skl-warn: var(--jp-warn-color1, #f57c00);
  --skl-error: var(--jp-error-color1, #d32f2f);

  color: var(--skl-text);
  font: var(--jp-ui-font-size1, 13px) / 1.5 var(--jp-ui-font-family, system-ui, sans-serif);
  font-variant-numeric: tabular-nums;
}

.skl,
.skl * {
  box-sizing: border-box;
}

.skl [hidden] {
  display: none !important;
}

.skl button {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  cursor: pointer;
}

.skl button:focus-visible {
  outline: 2px solid var(--skl-brand);
  outline-offset: -1px;
}

.skl .skl-button {
  padding: 0 8px;
  border: 1px solid var(--jp-border-color1, #bdbdbd);
  border-radius: var(--jp-border-radius, 2px);
  background: var(--skl-paper);
  line-height: 18px;
  white-space: nowrap;
}

.skl .skl-button:hover {
  background: var(--skl-hover);
}

.skl .skl-button:disabled {
  opacity: 0.5;
  cursor: default;
}

.skl .skl-stop:hover {
  border-color: var(--skl-error);
}

.skl-quiet {
  color: var(--skl-quiet);
}

.skl-dot {
  flex: none;
  width: 8px;
  height: 8px;
  border-radius: 50%;
  background: var(--jp-layout-color3, #bdbdbd);
}

.skl-dot[data-tone="running"] {
  background: var(--skl-brand);
}

.skl-dot[data-tone="asking"] {
  background: var(--skl-warn);
}

.skl-dot[data-tone="done"] {
  background: var(--jp-success-color1, #388e3c);
}

.skl-dot[data-tone="failed"] {
  background: var(--skl-error);
}

.skl-stale > * {
  opacity: 0.5;
}

.skl-stale::after {
  content: "Not updating. If the kernel has restarted, run this cell again.";
  display: block;
  padding: 2px 8px;
}
`,""]),a.d(r,{},{A:n})},24(e,r,a){var t=a(21),s=a.n(t),o=a(22),n=(a.n(o))()(s());n.push([e.id,`.skl-top {
  container-type: inline-size;
  margin: 2px 0;
  border: 1px solid var(--skl-border);
  background: var(--skl-paper);
}

/* The doubled class outranks the front end's own rules for code in an output. */
.skl.skl-top :is(pre, code) {
  margin: 0;
  padding: 0;
  background: none;
  color: inherit;
  font: 12px / 1.4 var(--jp-code-font-family, monospace);
}

.skl-gauges {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(min(260px, 100%), 1fr));
  gap: 10px 24px;
  padding: 10px 12px 12px;
}

.skl-gauge {
  --skl-level: var(--skl-brand);

  display: grid;
  grid-template: "name percent chart" "amount amount chart" "bar bar bar" / minmax(0, 1fr) 3.2em 40%;
  column-gap: 8px;
}

.skl-gauge.skl-high {
  --skl-level: var(--skl-warn);
}

.skl-name,
.skl-amount {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.skl-scope {
  margin-left: 6px;
}

.skl-percent {
  font-weight: 600;
  text-align: right;
}

.skl-amount {
  grid-area: amount;
  min-height: 1.5em;
}

.skl-chart {
  grid-area: chart;
  background: var(--skl-shade);
}

.skl.skl-top .skl-chart svg {
  display: block;
  width: 100%;
  height: 39px;
  overflow: hidden;
}

.skl-area {
  fill: var(--skl-level);
  opacity: 0.2;
}

.skl-line {
  fill: none;
  stroke: var(--skl-level);
  stroke-width: 1.5;
  vector-effect: non-scaling-stroke;
}

.skl-bar {
  grid-area: bar;
  margin-top: 5px;
  background: var(--skl-hover);
}

.skl-bar > div {
  height: 4px;
  background: var(--skl-level);
}

.skl-request,
.skl-problem:not(:empty) {
  display: grid;
  gap: 6px;
  margin: 0 12px 12px;
  padding: 8px 10px;
  border-left: 3px solid var(--skl-warn);
  background: var(--skl-shade);
  overflow-wrap: anywhere;
}

.skl-request pre {
  white-space: pre-wrap;
}

.skl-request dl {
  display: grid;
  grid-template-columns: max-content 1fr;
  gap: 0 12px;
  margin: 0;
}

.skl.skl-top :is(dt, dd) {
  width: auto;
  margin: 0;
  padding: 0;
  font-weight: normal;
  white-space: pre-wrap;
}

.skl-request dt {
  color: var(--skl-quiet);
}

.skl-answers {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
  margin: 0;
  padding: 0;
  border: 0;
}

.skl .skl-answers .skl-button {
  padding: 2px 12px;
}

.skl-table {
  max-height: 440px;
  overflow: hidden auto;
  overflow-anchor: none;
  border-top: 1px solid var(--skl-border);
}

.skl-entry {
  border-bottom: 1px solid var(--skl-border);
}

.skl-row {
  display: grid;
  grid-template-columns: 3em minmax(0, 1fr) 6.8em 4.4em 3.8em 6em 5.6em;
  align-items: start;
  column-gap: 8px;
  line-height: 26px;
  padding: 0 8px 0 12px;
  white-space: nowrap;
}

.skl-entry > .skl-row:hover {
  background: var(--skl-shade);
}

.skl-head {
  position: sticky;
  top: 0;
  z-index: 1;
  border-bottom: 1px solid var(--skl-border);
  background: var(--skl-paper);
  font-weight: 600;
}

.skl-id,
.skl-ended {
  color: var(--skl-quiet);
}

.skl-head .skl-id {
  color: inherit;
}

.skl-time,
.skl-cpu,
.skl-memory {
  text-align: right;
}

.skl-command,
.skl-status,
.skl-fold,
.skl-tags {
  display: flex;
  align-items: center;
  gap: 0 6px;
  min-width: 0;
}

.skl-action {
  display: flex;
  align-items: center;
  justify-content: end;
  height: 26px;
}

.skl-command,
.skl-tags {
  flex-wrap: wrap;
}

.skl-fold {
  min-height: 26px;
}

.skl-fold code {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
}

.skl-fold::before,
.skl-head [aria-sort$="ending"] .skl-sort::after {
  content: "";
  display: inline-block;
  flex: none;
  width: 8px;
  height: 8px;
  background: var(--skl-quiet);
  clip-path: polygon(25% 0, 85% 50%, 25% 100%);
}

.skl-fold[aria-expanded="true"]::before,
.skl-head [aria-sort="descending"] .skl-sort::after {
  rotate: 90deg;
}

.skl-head [aria-sort="ascending"] .skl-sort::after {
  rotate: -90deg;
}

.skl-sort::after {
  margin-left: 4px;
}

.skl-tags > span {
  max-width: 100%;
  margin: 4px 0;
  padding: 0 6px;
  overflow: hidden;
  border-radius: 8px;
  background: var(--skl-hover);
  font-size: var(--jp-ui-font-size0, 11px);
  line-height: 17px;
  text-overflow: ellipsis;
}

.skl-tags > .skl-unconfined {
  background: var(--skl-error);
  color: #fff;
}

.skl-details > div {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 6px;
  padding: 2px 12px 8px calc(3em + 34px);
}

.skl-details section {
  display: grid;
  grid-template-columns: 6em minmax(0, 1fr);
  align-items: baseline;
}

.skl-details section > div {
  color: var(--skl-quiet);
}

.skl.skl-top .skl-details pre {
  max-height: 220px;
  padding: 4px 8px;
  overflow: auto;
  background: var(--skl-shade);
  white-space: pre;
}

.skl.skl-top .skl-details section:first-child pre {
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}

.skl-facts {
  display: flex;
  flex-wrap: wrap;
  gap: 0 20px;
  overflow-wrap: anywhere;
}

.skl-summary {
  position: relative;
  margin-top: -1px;
  border-top: 1px solid var(--skl-border);
  padding: 4px 12px;
}

/* In a narrow cell a command takes a line of its own, above its figures. */
@container (max-width: 600px) {
  .skl-row {
    grid-template-columns: minmax(0, 1fr) auto 3.2em 6em auto;
    column-gap: 4px;
    padding-inline: 8px;
  }

  .skl-id {
    display: none;
  }

  .skl-action {
    min-width: 4.2em;
  }

  .skl-command {
    grid-column: 1 / -1;
  }

  .skl-status > span {
    overflow: hidden;
    text-overflow: ellipsis;
  }

  .skl-entry > .skl-row {
    padding-bottom: 4px;
  }

  .skl-details > div {
    padding-inline: 8px;
  }

  .skl-details section {
    grid-template-columns: minmax(0, 1fr);
  }
}
`,""]),a.d(r,{},{A:n})},20(e,r,a){var t=a(21),s=a.n(t),o=a(22),n=a.n(o),l=a(23),i=a(24),p=n()(s());p.i(l.A),p.i(i.A),p.push([e.id,`/* The notebook's live views give the colours, buttons, gauges and requests. */

.skl.skp-panel {
  min-width: var(--jp-sidebar-min-width, 250px);
  height: 100%;
  margin: 0;
  overflow: hidden auto;
  border: 0;
  outline: 0;
}

.skp-panel :is(summary, pre, select, input, .skl-request):focus-visible,
.skp-status:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: -2px;
}

.skp-header,
.skp-spread {
  display: flex;
  align-items: start;
  justify-content: space-between;
  gap: 8px;
}

.skp-header {
  align-items: center;
  height: 32px;
  padding: 0 8px 0 12px;
  border-bottom: 1px solid var(--skl-border);
}

.skp-header h2 {
  margin: 0;
  font-size: var(--jp-ui-font-size0);
  font-weight: 600;
  letter-spacing: 1px;
  text-transform: uppercase;
}

.skp-status,
.skl.skp-panel .skp-status {
  display: flex;
  align-items: center;
  gap: 4px;
  height: var(--jp-statusbar-height, 24px);
  padding: 0 4px;
  overflow: hidden;
  border: 0;
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}

.skp-status > span:last-child {
  overflow: hidden;
  text-overflow: ellipsis;
}

.skp-status:hover,
.skl.skp-panel .skp-status:hover {
  background: var(--jp-layout-color3);
}

.skp-status svg {
  display: block;
  width: 14px;
}

.skp-status[data-tone="on"] .jp-icon3[fill] {
  fill: var(--jp-success-color1);
}

.skp-status[data-tone="warn"] .jp-icon3[fill] {
  fill: var(--jp-warn-color1);
}

.skp-status[data-tone="off"] .jp-icon3[fill] {
  fill: none;
  stroke: var(--jp-ui-font-color2);
  stroke-width: 1.5;
}

.skp-panel .skl-request,
.skp-panel .skl-problem:not(:empty) {
  grid-template-columns: minmax(0, 1fr);
  margin: 8px;
}

.skp-panel .skl-request dl {
  grid-template-columns: max-content minmax(0, 1fr);
  gap: 2px 8px;
}

.skp-panel .skl-button[aria-disabled="true"] {
  opacity: 0.5;
  cursor: default;
}

.skl.skp-panel .skl-request code {
  font-weight: 600;
}

.skp-warning {
  padding: 4px 8px;
  border: 1px solid var(--skl-error);
}

.skp-panel .skp-link {
  color: var(--jp-content-link-color);
  text-align: left;
}

.skp-panel [role="timer"] {
  white-space: nowrap;
}

.skp-panel :is(input, select) {
  width: 100%;
  height: 24px;
  border: 1px solid var(--jp-border-color1);
  border-radius: var(--jp-border-radius);
  background: var(--skl-paper);
  color: inherit;
  font: inherit;
}

.skp-panel .skl-gauge {
  grid-template-columns: minmax(0, 1fr) 3.2em 28%;
  column-gap: 4px;
}

.skp-filter {
  padding: 8px 12px;
}

.skl-gauges:not([hidden]) + .skp-filter {
  padding-top: 0;
}

.skp-filter input {
  padding: 0 8px;
}

.skp-panel summary {
  display: flex;
  align-items: center;
  gap: 6px;
  padding: 3px 8px;
  list-style: none;
  white-space: nowrap;
  cursor: pointer;
}

.skp-panel summary::before {
  content: "";
  flex: none;
  width: 8px;
  height: 8px;
  background: var(--skl-quiet);
  clip-path: polygon(25% 0, 85% 50%, 25% 100%);
}

.skp-panel [open] > summary::before {
  rotate: 90deg;
}

.skp-group > summary {
  border-block: 1px solid var(--skl-border);
  background: var(--skl-shade);
}

.skp-name {
  flex: 1;
  overflow: hidden;
  font-weight: 600;
  text-overflow: ellipsis;
}

.skp-name + span {
  font-size: var(--jp-ui-font-size0);
}

.skp-note:not(:empty) {
  padding: 6px 12px 6px 26px;
}

.skp-panel > .skp-note:not(:empty) {
  padding-left: 12px;
}

.skp-row {
  /* Rows out of view are neither laid out nor painted. */
  content-visibility: auto;
  contain-intrinsic-size: auto 48px;
  border-bottom: 1px solid var(--skl-border);
}

.skp-line {
  display: grid;
  grid-template-columns: 22px minmax(0, 1fr) auto;
  align-items: center;
  padding: 0 8px 3px 4px;
}

.skp-line:hover {
  background: var(--skl-shade);
}

.skp-line .skl-fold {
  justify-content: center;
}

.skp-line .skl-dot {
  grid-column: 1;
  place-self: start center;
  margin-top: 5px;
}

.skp-line .skl-stop {
  margin-left: 6px;
}

.skp-command {
  display: block;
  max-width: 100%;
  overflow: hidden;
  text-align: left;
  text-overflow: ellipsis;
  white-space: pre;
}

.skl.skp-panel .skp-command code {
  white-space: inherit;
}

.skp-command:hover,
.skp-link:hover {
  text-decoration: underline;
}

.skp-figures {
  display: flex;
  flex-wrap: wrap;
  grid-column: 2 / -1;
  align-items: center;
  gap: 0 6px;
  font-size: 12px;
}

.skp-figures .skl-tags > span {
  margin: 1px 0;
}

.skp-details {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 4px;
  padding: 0 8px 8px 26px;
  font-size: 12px;
  overflow-wrap: anywhere;
}

.skl.skp-panel .skp-details pre {
  max-height: 180px;
  padding: 4px 6px;
  overflow: auto;
  background: var(--skl-shade);
  white-space: pre;
}

.skl.skp-panel .skp-details > :first-child pre {
  white-space: pre-wrap;
}

.skp-drawer > summary {
  gap: 7px;
  padding-left: 11px;
}

.skp-item {
  padding: 2px 8px 6px 26px;
  font-size: 12px;
  overflow-wrap: anywhere;
}

@container (max-width: 300px) {
  .skp-panel .skl-request dl {
    grid-template-columns: minmax(0, 1fr);
    gap: 0;
  }

  .skp-panel .skl-gauge {
    grid-template-columns: minmax(0, 1fr) 3.2em 22%;
  }
}
`,""]),a.d(r,{},{A:p})},22(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var a="",t=void 0!==r[5];return r[4]&&(a+="@supports (".concat(r[4],") {")),r[2]&&(a+="@media ".concat(r[2]," {")),t&&(a+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),a+=e(r),t&&(a+="}"),r[2]&&(a+="}"),r[4]&&(a+="}"),a}).join("")},r.i=function(e,a,t,s,o){"string"==typeof e&&(e=[[null,e,void 0]]);var n={};if(t)for(var l=0;l<this.length;l++){var i=this[l][0];null!=i&&(n[i]=!0)}for(var p=0;p<e.length;p++){var d=[].concat(e[p]);t&&n[d[0]]||(void 0!==o&&(void 0===d[5]||(d[1]="@layer".concat(d[5].length>0?" ".concat(d[5]):""," {").concat(d[1],"}")),d[5]=o),a&&(d[2]&&(d[1]="@media ".concat(d[2]," {").concat(d[1],"}")),d[2]=a),s&&(d[4]?(d[1]="@supports (".concat(d[4],") {").concat(d[1],"}"),d[4]=s):d[4]="".concat(s)),r.push(d))}},r}},21(e){e.exports=function(e){return e[1]}},13(e,r,a){a.r(r);var t=a(14),s=a.n(t),o=a(15),n=a.n(o),l=a(16),i=a.n(l),p=a(17),d=a.n(p),c=a(18),k=a.n(c),u=a(19),g=a.n(u),f=a(20),m={};m.styleTagTransform=g(),m.setAttributes=d(),m.insert=i().bind(null,"head"),m.domAPI=n(),m.insertStyleElement=k(),s()(f.A,m);let x=f.A&&f.A.locals?f.A.locals:void 0;a.d(r,{},{default:x})},14(e){var r=[];function a(e){for(var a=-1,t=0;t<r.length;t++)if(r[t].identifier===e){a=t;break}return a}function t(e,t){for(var s={},o=[],n=0;n<e.length;n++){var l=e[n],i=t.base?l[0]+t.base:l[0],p=s[i]||0,d="".concat(i," ").concat(p);s[i]=p+1;var c=a(d),k={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==c)r[c].references++,r[c].updater(k);else{var u=function(e,r){var a=r.domAPI(r);return a.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&a.update(e=r):a.remove()}}(k,t);t.byIndex=n,r.splice(n,0,{identifier:d,updater:u,references:1})}o.push(d)}return o}e.exports=function(e,s){var o=t(e=e||[],s=s||{});return function(e){e=e||[];for(var n=0;n<o.length;n++){var l=a(o[n]);r[l].references--}for(var i=t(e,s),p=0;p<o.length;p++){var d=a(o[p]);0===r[d].references&&(r[d].updater(),r.splice(d,1))}o=i}}},16(e){var r={};e.exports=function(e,a){var t=function(e){if(void 0===r[e]){var a=document.querySelector(e);if(window.HTMLIFrameElement&&a instanceof window.HTMLIFrameElement)try{a=a.contentDocument.head}catch(e){a=null}r[e]=a}return r[e]}(e);if(!t)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");t.appendChild(a)}},18(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},17(e,r,a){e.exports=function(e){var r=a.nc;r&&e.setAttribute("nonce",r)}},15(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(a){var t,s,o;t="",a.supports&&(t+="@supports (".concat(a.supports,") {")),a.media&&(t+="@media ".concat(a.media," {")),(s=void 0!==a.layer)&&(t+="@layer".concat(a.layer.length>0?" ".concat(a.layer):""," {")),t+=a.css,s&&(t+="}"),a.media&&(t+="}"),a.supports&&(t+="}"),(o=a.sourceMap)&&"u">typeof btoa&&(t+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),e.styleTagTransform(t,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},19(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}}}]);