from peak import rest

assert rest.numpy().tolist() == [1.0, 0.0, 4.0]
