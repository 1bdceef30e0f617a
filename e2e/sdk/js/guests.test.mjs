import assert from 'node:assert/strict'
import { after, test } from 'node:test'

import { AuthenticationError, CommandExitError, FileNotFoundError, NotFoundError, Sandbox, TimeoutError } from 'e2b'

const sandbox = await Sandbox.create({ timeoutMs: 1_800_000 })
after(() => sandbox.kill())

test('a command with input, output and an exit code', async () => {
  const command = await sandbox.commands.run('cat; echo $USER >&2; exit 2', { background: true, stdin: true })
  assert.deepEqual((await sandbox.commands.list()).map((process) => process.pid), [command.pid])
  await command.sendStdin('€'.repeat(5000))
  const input = sandbox.commands.streamInput(command.pid)
  await input.send('one ')
  await input.send('two')
  await input.close()
  await command.closeStdin()
  const failed = await command.wait().catch((error) => error)
  assert.ok(failed instanceof CommandExitError, failed)
  assert.deepEqual([failed.stdout, failed.stderr, failed.exitCode], [`${'€'.repeat(5000)}one two`, 'user\n', 2])
  await assert.rejects(sandbox.commands.streamInput(command.pid).close(), NotFoundError)
  await assert.rejects(sandbox.files.list('/', { user: 'nobody-here' }), AuthenticationError)
})

test('a terminal that is left and joined again', async () => {
  let screen = ''
  const terminal = await sandbox.pty.create({ cols: 90, rows: 30, onData: () => {} })
  await terminal.disconnect()
  const joined = await sandbox.pty.connect(terminal.pid, { onData: (data) => (screen += Buffer.from(data)) })
  await sandbox.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
  assert.equal((await joined.wait()).exitCode, 0)
  assert.match(screen, /30 90/)
})

test('files, as a form and as a stream', async () => {
  const names = ['js/a "b".txt', 'js/€/c']
  const written = await sandbox.files.write(names.map((path) => ({ path, data: path })), { metadata: { kind: 'test' } })
  assert.deepEqual(written.map((file) => file.path), names.map((name) => `/home/user/${name}`))
  assert.deepEqual((await sandbox.files.getInfo(names[1])).metadata, { kind: 'test' })
  const text = 'streamed '.repeat(200_000)
  await sandbox.files.write('js/long', new Blob([text]).stream(), { gzip: true })
  assert.equal(await sandbox.files.read('js/long'), text)
  await assert.rejects(sandbox.files.read('js/missing'), FileNotFoundError)
})

test('a watch sees into a new folder', async () => {
  await sandbox.files.makeDir('watched')
  const written = Promise.withResolvers()
  const options = { recursive: true, includeEntry: true, onExit: written.reject }
  const watch = await sandbox.files.watchDir('watched', (event) => event.type === 'write' && written.resolve(event), options)
  await sandbox.files.write('watched/new/file', 'text')
  const event = await written.promise
  assert.deepEqual([event.name, event.entry.path, event.entry.size], ['new/file', '/home/user/watched/new/file', 4])
  await watch.stop()
})

test('a kill ends what is open', async () => {
  const command = await sandbox.commands.run('sleep 1000', { background: true, timeoutMs: 0 })
  const ended = Promise.withResolvers()
  await sandbox.files.watchDir('watched', () => {}, { onExit: ended.resolve, timeoutMs: 0 })
  await sandbox.kill()
  for (const error of [await command.wait().catch((error) => error), await ended.promise]) {
    assert.ok(error instanceof TimeoutError, error)
    assert.match(error.message, /sandbox was killed or reached its end of life/)
  }
  assert.equal(await sandbox.isRunning(), false)
})
