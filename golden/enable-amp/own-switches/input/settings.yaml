rate: 0.1
amp: false
