import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'

import { Sandbox, SandboxNotFoundError } from 'e2b'

const program = new URL('node_modules/@e2b/cli/dist/index.js', import.meta.url).pathname
const cli = (args, input = '') => spawnSync(process.execPath, [program, 'sandbox', ...args], { input, encoding: 'utf8' })

test('a life from create to kill', async (t) => {
  const metadata = { 'a key&+': `${randomUUID()} +&=%20€` }
  const sandbox = await Sandbox.create({ metadata })
  t.after(() => sandbox.kill())
  assert.ok(Math.abs((await sandbox.getInfo()).endAt - Date.now() - 300_000) < 100_000)
  await sandbox.files.write('/dev/shm/state', 'kept')
  assert.equal(await (await fetch(await sandbox.downloadUrl('/dev/shm/state'))).text(), 'kept')
  assert.equal((await sandbox.getMetrics()).length, 1)

  assert.equal(await sandbox.pause(), true)
  assert.equal(await sandbox.pause(), false)
  const paused = await Sandbox.list({ query: { metadata, state: ['paused', 'running'] } }).nextItems()
  assert.deepEqual(paused.map((info) => [info.sandboxId, info.state]), [[sandbox.sandboxId, 'paused']])
  assert.equal(await (await Sandbox.connect(sandbox.sandboxId)).files.read('/dev/shm/state'), 'kept')

  assert.equal(await sandbox.kill(), true)
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError)
})

test('the CLI lists, runs and kills', async (t) => {
  const label = randomUUID()
  const sandbox = await Sandbox.create({ metadata: { label } })
  t.after(() => sandbox.kill())
  const listed = JSON.parse(cli(['list', '--metadata', `label=${label}`, '--format', 'json']).stdout)
  assert.deepEqual(listed.map((info) => info.sandboxId), [sandbox.sandboxId])

  const ran = cli(['exec', sandbox.sandboxId, '--', 'sh', '-c', 'cat; echo warning >&2; exit 3'], 'piped €')
  assert.deepEqual([ran.stdout, ran.stderr, ran.status], ['piped €', 'warning\nexit status 3\n', 3])
  assert.match(cli(['logs', sandbox.sandboxId]).stdout, /running/)

  assert.match(cli(['kill', sandbox.sandboxId]).stdout, /has been killed/)
  assert.equal(await sandbox.isRunning(), false)
})
