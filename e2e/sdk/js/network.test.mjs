import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'

import { Sandbox, Secret } from 'e2b'

const { ARRIVALS, HIDDEN, ORIGIN_ADDRESSES } = process.env
const [first, second] = ORIGIN_ADDRESSES.split(' ')

// The X-Key with which each URL arrived at its origin, or undefined if it did not.
async function keysAt(sandbox, ...urls) {
  const mark = randomUUID()
  // With no rule TLS is passed through, and the guest lacks the origins' root.
  await sandbox.commands.run(`curl -ksS -H 'X-Key: own' ${urls.map((url, i) => `${url}/${mark}/${i}`).join(' ')}`, { timeoutMs: 120_000 })
  const arrived = await (await fetch(`${ARRIVALS}/${mark}`)).json()
  return urls.map((_, i) => arrived[`/${mark}/${i}`]?.['X-Key'].join())
}

test('rules, a secret and an update', async (t) => {
  const secret = await Secret.create('from-js', HIDDEN)
  t.after(() => Secret.destroy(secret.secretId))
  const sandbox = await Sandbox.create({
    network: {
      rules: { '*.js.sdk.test': [{ transform: { headers: { 'X-Key': `key=${Secret.fill(secret.name)}` } } }] },
      allowOut: ({ rules }) => [...rules.keys()],
      denyOut: ({ allTraffic }) => [allTraffic],
    },
  })
  t.after(() => sandbox.kill())
  assert.deepEqual(await keysAt(sandbox, 'https://a.js.sdk.test', 'http://js.sdk.test', `http://${second}`), [`key=${HIDDEN}`, undefined, undefined])
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['*.js.sdk.test'])

  await assert.rejects(sandbox.updateNetwork({ egressProxy: { address: 'sdk.test:1080' } }), /egressProxy/)
  await sandbox.updateNetwork({ denyOut: [`${first}/24`], allowOut: [first] })
  assert.deepEqual(await keysAt(sandbox, 'https://a.js.sdk.test', 'http://js.sdk.test', `http://${second}`), ['own', 'own', undefined])
})
