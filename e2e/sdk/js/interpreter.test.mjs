import assert from 'node:assert/strict'
import { after, test } from 'node:test'

import { Sandbox, TimeoutError } from '@e2b/code-interpreter'

const sandbox = await Sandbox.create({ timeoutMs: 1_800_000, envs: { GREETING: 'hello €' } })
after(() => sandbox.kill())
// The guest is emulated, on a machine that may be busy. After a refusal, the SDK's request timer would keep Node alive.
const run = (code, options) => sandbox.runCode(code, { timeoutMs: 300_000, requestTimeoutMs: 0, ...options })

test('state, output, variables and errors', async () => {
  await run('import os; x = 21')
  const heard = []
  const execution = await run('print(os.environ["GREETING"], os.environ["ONCE"]); x * 2', {
    envs: { ONCE: 'now' },
    onStdout: (message) => heard.push(message.line),
  })
  assert.deepEqual([execution.text, execution.executionCount, heard.join('')], ['42', 2, 'hello € now\n'])
  const { error } = await run('os.environ["ONCE"]')
  assert.deepEqual([error.name, error.value], ['KeyError', "'ONCE'"])
  assert.match(error.traceback, /os\.environ\["ONCE"\]/)
})

test('a table and a plot', async () => {
  const { results } = await run('import pandas as pd; t = pd.DataFrame({"a": [1, 2]}); display(t); t.plot(title="Rising");')
  assert.deepEqual(results[0].data, { a: [1, 2] })
  assert.equal(Buffer.from(results[1].png, 'base64').toString('latin1', 1, 4), 'PNG')
  assert.deepEqual([results[1].chart.type, results[1].chart.title], ['line', 'Rising'])
})

test('a timeout interrupts', async () => {
  await run('import time; kept = 7')
  await assert.rejects(run('time.sleep(1000)', { timeoutMs: 1000 }), TimeoutError)
  assert.equal((await run('kept')).text, '7')
})

test('contexts and languages', async () => {
  const context = await sandbox.createCodeContext({ language: 'bash', cwd: '/tmp' })
  assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context)
  await run('cd /', { context })
  await sandbox.restartCodeContext(context)
  assert.equal((await run('pwd', { context })).logs.stdout.join(''), '/tmp\n')
  await sandbox.removeCodeContext(context)
  await assert.rejects(run('pwd', { context }), /there is no context/)
  await assert.rejects(run('1', { language: 'javascript' }), /'javascript' is not supported/)
})
