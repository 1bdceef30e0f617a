import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, Volume } from 'e2b'

test('files that are written at once share a volume', async () => {
  const volume = await Volume.create('from-js')
  const names = ['a', 'b', 'c']
  await Promise.all(names.map((name) => volume.writeFile(`/dir/${name}`, name, { force: true, mode: 0o640 })))
  assert.deepEqual((await volume.list('/dir')).map((entry) => [entry.name, entry.mode]), names.map((name) => [name, 0o640]))
  const other = await Volume.create('another')
  const sandbox = await Sandbox.create({ volumeMounts: { '/data': volume, '/other': other.name } })
  assert.deepEqual((await sandbox.getInfo()).volumeMounts, [{ name: 'from-js', path: '/data' }, { name: 'another', path: '/other' }])
  await sandbox.commands.run('cp /data/dir/a /other/', { user: 'user' })
  assert.equal(await other.readFile('a'), 'a')
  await sandbox.kill()
  assert.equal(await (await Volume.connect(volume.volumeId)).readFile('/dir/b'), 'b')
  assert.equal((await volume.updateMetadata('/dir', { uid: 0 })).uid, 0)
  await volume.remove('/dir')
  assert.equal(await volume.exists('/dir'), false)
  assert.deepEqual(await Promise.all([volume, other].map((each) => Volume.destroy(each.volumeId))), [true, true])
})
