import assert from 'node:assert/strict'
import { test } from 'node:test'

import { Sandbox } from 'e2b'

test('a silent command finishes', async () => {
  const sandbox = await Sandbox.connect(process.env.SHARED_SANDBOX)
  assert.equal((await sandbox.commands.run('sleep 130; echo done', { timeoutMs: 300_000 })).stdout, 'done\n')
})
