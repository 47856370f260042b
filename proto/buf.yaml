version: v2
lint:
  use: [STANDARD]
  except: [SERVICE_SUFFIX] # callers know the service as suremark.v1.Scoring
