package admin

func (v *visit) scripts() (any, error) { return nil, errUnknownAction }

func (p *post) changeScript() (string, error) { return "", errUnknownAction }
