# /state is the volume of the party whose cluster this is.
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: /state/keys/dask-ca.pem
      scheduler: &identity {cert: /state/keys/dask.pem, key: /state/keys/dask.key}
      worker: *identity
      client: *identity
